//! Whether one parameter scales every variance of a linear-Gaussian model, and does nothing else.
//!
//! Each value is homogeneous of some degree in that parameter. Give a normal draw the degree -1/2: the condition is
//! then that every state and residual has degree 0, and every sd of an observation 1/2.

use super::structure::Obstacle;
use crate::ir::{Id, Kind, Op, Program, Type};

#[derive(Clone, Copy, PartialEq)]
enum Degree {
    /// Zero has every degree.
    Any,
    Is(f64),
    /// It has none, from this line on.
    Lost(u32),
}

impl Degree {
    fn shared(self, other: Self, line: u32) -> Self {
        match (self, other) {
            (Self::Any, degree) | (degree, Self::Any) | (degree @ Self::Lost(_), _) | (_, degree @ Self::Lost(_)) => {
                degree
            }
            _ if self == other => self,
            _ => Self::Lost(line),
        }
    }

    fn map(self, change: impl Fn(f64) -> Self) -> Self {
        if let Self::Is(degree) = self { change(degree) } else { self }
    }

    fn flattened(self) -> Self {
        if let Self::Lost(_) = self { self } else { Self::Is(0.0) }
    }
}

pub fn scales_every_variance(program: &Program, parameter: usize) -> Result<(), Obstacle> {
    use Degree::{Any, Is, Lost};
    let (graph, mut degrees) = (&program.graph, Vec::<Degree>::new());
    for id in graph.ids() {
        let (line, args) =
            (graph[id].line, graph[id].arguments().iter().map(|arg| degrees[arg.index()]).collect::<Vec<_>>());
        let flat = args.iter().fold(Is(0.0), |all, &each| all.shared(each, line));
        degrees.push(match (graph[id].kind, graph.op(id), &args[..]) {
            _ if graph.constant(id) == Some(0.0) => Any,
            (Kind::Parameter(index), ..) if index == parameter => Is(1.0),
            (_, Some(Op::Normal), _) => Is(-0.5),
            (_, Some(Op::Add | Op::Sub | Op::Min | Op::Max), &[a, b]) => a.shared(b, line),
            (_, Some(Op::Select), &[test @ Lost(_), ..]) => test,
            (_, Some(Op::Select), &[_, a, b]) => a.shared(b, line),
            (_, Some(Op::Less | Op::AtMost | Op::Equal), &[a, b]) => a.shared(b, line).flattened(),
            (_, Some(Op::Mul), &[a, b]) => a.map(|a| b.map(|b| Is(a + b))),
            (_, Some(Op::Div), &[a, b]) => a.map(|a| b.map(|b| Is(a - b))),
            (_, Some(Op::Neg | Op::Abs | Op::Flush), &[a]) => a,
            (_, Some(Op::Sqrt), &[a]) => a.map(|a| Is(a / 2.0)),
            _ => flat,
        });
    }
    let carried = graph.loops.iter().flat_map(|each| &each.carried).filter(|each| graph[each.inside].ty != Type::Bool);
    let mut wanted: Vec<(Id, f64, u32)> =
        carried.flat_map(|each| [each.initial, each.next]).map(|id| (id, 0.0, graph[id].line)).collect();
    for term in &program.terms {
        let gaps = term
            .measurements
            .iter()
            .flat_map(|each| [(each.counts, 0.0), (each.plain.residual, 0.0), (each.plain.sd, 0.5)]);
        let parts: Vec<(Id, f64)> =
            term.beside_normal.map_or(vec![(term.value, 0.0)], |rest| gaps.chain([(rest, 0.0)]).collect());
        wanted.extend(parts.into_iter().map(|(id, degree)| (id, degree, term.line)));
    }
    let line = wanted.into_iter().find_map(|(id, degree, line)| match degrees[id.index()].shared(Is(degree), line) {
        Lost(line) => Some(line),
        _ => None,
    });
    let reason = "has a mean that depends on that parameter, or a variance that is no multiple of it";
    line.map_or(Ok(()), |line| Err(Obstacle { line, reason }))
}
