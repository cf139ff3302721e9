//! Copies what some nodes of one graph need into another, with other values put in for some of them.

use super::dual::{Dual, has_singular_derivative};
use super::relax;
use crate::error::{Error, Result};
use crate::ir::{Clock, Graph, Id, Kind, MAX_OPERATIONS, Op, ROW, Scope, Section, Sheet, Step, Symbol, Type};
use crate::math::joint::{Entry, Joint, triangle_row};
use std::collections::{BTreeSet, HashMap};

/// What becomes of the draws that are given no value.
#[derive(Clone, Copy, Default)]
pub enum Noise<'a> {
    #[default]
    Drawn,
    /// Each is at its mean.
    Means,
    /// The marked ones are zero, each with a direction of its own. The marks also show all that follows from them.
    Directions(&'a [bool]),
}

/// Values for a normal draw that stands directly in a loop. Its draws over all turns are a standard normal vector,
/// whose components along a constant and along a ramp are given.
#[derive(Clone, Copy)]
pub enum Turns<'a> {
    /// The other components are drawn.
    Bridge([Symbol<'a>; 2]),
    /// They are zero. The directions are those of the constant, the ramp, and a parabola.
    Line([Symbol<'a>; 2], [usize; 3]),
}

pub struct Replay<'a> {
    source: &'a Graph,
    sheet: Sheet<'a>,
    /// The copy of each node, or what was put in for it.
    images: HashMap<Id, Dual<'a>>,
    pub turns: HashMap<Id, Turns<'a>>,
    /// What stands for each parameter, if anything does.
    pub parameters: Vec<Option<Symbol<'a>>>,
    pub noise: Noise<'a>,
    /// The directions so far.
    pub directions: usize,
    /// The sections whose checks are copied, and the condition under which they apply.
    pub checked: &'a [Section],
    pub guard: Symbol<'a>,
    /// Whether the row's own loops are copied as loops. If not, the nodes in them are copied as if they ran once.
    pub is_whole: bool,
    /// Whether a derivative that is not finite is an invalid operation.
    pub checks_derivatives: bool,
    needed: Vec<bool>,
}

pub fn check_size(operations: usize) -> Result<()> {
    match operations > MAX_OPERATIONS {
        true => Err(Error::limit(format!(
            "this method would make more than the limit of {MAX_OPERATIONS} operations of the model; use `enkf` or `bootstrap`"
        ))),
        false => Ok(()),
    }
}

/// The variables as normal with the means and loadings in their values and slopes, over directions below `width`.
pub fn joint_of<'a>(
    sheet: Sheet<'a>,
    variables: &[Dual<'a>],
    width: usize,
    observations: usize,
) -> Result<Joint<Symbol<'a>>> {
    check_size(variables.len() * (1 + observations) * width)?;
    let mut joint = Joint::new(sheet.real(0.0));
    joint.reset(variables.len(), width, observations);
    for (index, variable) in variables.iter().enumerate() {
        variable.slopes().for_each(|(direction, slope)| joint.row_mut(index)[direction] = slope);
    }
    Ok(joint)
}

/// A packed lower-triangular factor of the covariance of the first `variables`.
pub fn factor_of<'a>(sheet: Sheet<'a>, mut joint: Joint<Symbol<'a>>, variables: usize) -> Result<Vec<Symbol<'a>>> {
    check_size(variables * variables * joint.width())?;
    let mut factor = vec![sheet.real(0.0); triangle_row(variables).start];
    joint.factor(variables, &mut factor, |_, variance| variance);
    Ok(factor)
}

impl<'a> Replay<'a> {
    pub fn new(source: &'a Graph, sheet: Sheet<'a>) -> Self {
        Self {
            source,
            sheet,
            images: HashMap::new(),
            turns: HashMap::new(),
            parameters: Vec::new(),
            noise: Noise::Drawn,
            directions: 0,
            checked: &[],
            guard: sheet.truth(true),
            is_whole: false,
            checks_derivatives: false,
            needed: Vec::new(),
        }
    }

    pub fn give(&mut self, id: Id, value: impl Into<Dual<'a>>) {
        self.images.insert(id, value.into());
    }

    pub fn dual(&self, id: Id) -> &Dual<'a> {
        &self.images[&id]
    }

    pub fn value(&self, id: Id) -> Symbol<'a> {
        self.dual(id).value
    }

    /// Copies `roots`, and gives their copies.
    pub fn run(&mut self, roots: &[Id]) -> Result<Vec<Dual<'a>>> {
        let checks = self.source.checks.iter().filter(|check| self.checked.contains(&check.section));
        let shown = checks.flat_map(|check| check.values.iter().map(|&(_, id)| id).chain([check.holds]));
        let counts = self.source.loops_in(ROW).filter(|_| self.is_whole).map(|body| self.source.loop_at(body).count);
        let all = roots.iter().copied().chain(shown).chain(counts);
        self.needed = self.source.upstream(all, |id| self.images.contains_key(&id));
        self.block(ROW)?;
        Ok(roots.iter().map(|&root| self.dual(root).clone()).collect())
    }

    fn block(&mut self, scope: Scope) -> Result<()> {
        for &step in &self.source.blocks[scope] {
            match step {
                Step::Node(id) if self.needed[id.index()] && !self.images.contains_key(&id) => {
                    self.sheet.0.borrow_mut().line = self.source[id].line;
                    let image = self.copy(id);
                    self.images.insert(id, image);
                    check_size(self.sheet.0.borrow().graph.nodes.len())?;
                }
                Step::Node(_) => {}
                Step::Loop(body) if scope == ROW && !self.is_whole => self.block(body)?,
                Step::Loop(body) => self.repeat(body, scope)?,
                Step::Check(index) => self.check(index),
            }
        }
        Ok(())
    }

    fn check(&self, index: usize) {
        let check = &self.source.checks[index];
        if self.checked.contains(&check.section) {
            let holds = self.value(check.holds) | !self.guard;
            let values = check.values.iter().map(|(text, id)| (text.clone(), self.value(*id).id)).collect();
            let mut builder = self.sheet.0.borrow_mut();
            (builder.line, builder.section) = (check.line, check.section);
            builder.check(holds.id, || (check.rule.clone(), values));
        }
    }

    fn copy(&mut self, id: Id) -> Dual<'a> {
        let (sheet, ty) = (self.sheet, self.source[id].ty);
        Dual::from(match self.source[id].kind {
            Kind::Constant(bits) => sheet.node(|builder| builder.constant(ty, f64::from_bits(bits))),
            Kind::Parameter(index) => match self.parameters.get(index).copied().flatten() {
                Some(value) if value.ty() != ty => value.then(Op::ToInt),
                Some(value) => value,
                None => sheet.node(|builder| builder.parameter(index, ty)),
            },
            Kind::Clock(clock, ROW) => sheet.clock(clock, ty),
            Kind::Clock(clock, _) => sheet.node(|builder| builder.local_clock(clock)),
            Kind::InputAt(index, time) => sheet.node(|builder| builder.input_at(index, ty, self.value(time).id)),
            Kind::Instant(time) => sheet.node(|builder| builder.instant(self.value(time).id)),
            Kind::StepCount(rule, args) => {
                let args = args.map(|arg| self.value(arg).id);
                sheet.node(|builder| builder.step_count(&self.source.step_rules[rule], args))
            }
            Kind::StepTime([step_count, position]) => {
                sheet.node(|builder| builder.step_time(self.value(step_count).id, self.value(position).id))
            }
            Kind::Column(index) => sheet.column(index, ty),
            Kind::PriorWeight => sheet.node(|builder| builder.prior_weight()),
            Kind::Apply { op, detail, .. } => return self.operation(id, op, detail),
            Kind::Inside(..) | Kind::After(..) => unreachable!("a loop's variables are given, or copied with the loop"),
        })
    }

    fn operation(&mut self, id: Id, op: Op, detail: u32) -> Dual<'a> {
        let (sheet, arguments) = (self.sheet, self.source[id].arguments());
        if op == Op::Normal && matches!(self.noise, Noise::Directions(marks) if marks[id.index()]) {
            self.directions += 1;
            return Dual::along(sheet.real(0.0), self.directions - 1);
        }
        let args: Vec<&Dual> = arguments.iter().map(|&argument| self.dual(argument)).collect();
        let is_relaxed = args.iter().zip(op.arguments()).any(|(arg, &ty)| arg.value.ty() != ty);
        let has_means = matches!(self.noise, Noise::Means);
        match op {
            _ if op.is_random() && has_means => relax::mean_of(sheet, op, &args),
            _ if op.is_random() => {
                sheet.node(|builder| builder.draw(op, &args.iter().map(|arg| arg.value.id).collect::<Vec<_>>())).into()
            }
            // A gamma draw of small shape is scaled by U^(1 / shape), whose mean is shape / (shape + 1).
            Op::Div if has_means && self.is_log_uniform(arguments[0]) => (-(1.0 / args[1].value).log1p()).into(),
            Op::RealLookup | Op::IntLookup => {
                let (table, index) = (self.source.tables.part(detail), args[0].value);
                let index =
                    if is_relaxed { index.max(0.0).min(table.len() as f64 - 1.0).then(Op::ToInt) } else { index };
                sheet.node(|builder| builder.look_up(table, op.result(), index.id)).into()
            }
            _ if is_relaxed => relax::apply(op, &args),
            _ if self.checks_derivatives => self.check_derivative(op, &args),
            _ if matches!(self.noise, Noise::Directions(_)) => Dual::apply_saturating(op, &args),
            _ => Dual::apply(op, &args),
        }
    }

    /// Applies `op`, and makes the row invalid where the square of its derivative is not finite.
    fn check_derivative(&self, op: Op, args: &[&Dual<'a>]) -> Dual<'a> {
        let result = Dual::apply_saturating(op, args);
        if has_singular_derivative(op) {
            let holds = self.sheet.all(result.slopes().map(|(_, slope)| slope.square().is_finite()));
            let (name, argument_names) = match op {
                Op::Pow => ("a power".to_owned(), ["base", "exponent"]),
                Op::Div => ("a quotient".to_owned(), ["dividend", "divisor"]),
                Op::Atan2 => ("`atan2`".to_owned(), ["y", "x"]),
                _ => (format!("`{op:?}`").to_lowercase(), ["x", ""]),
            };
            let rule = format!("the filter linearises at the mean, where {name} must have a finite derivative");
            let values = argument_names.iter().zip(args).map(|(name, arg)| (name.to_string(), arg.value.id)).collect();
            self.sheet.0.borrow_mut().check(holds.id, || (rule, values));
        }
        result
    }

    fn is_log_uniform(&self, id: Id) -> bool {
        self.source.op(id) == Some(Op::Log) && self.source.op(self.source[id].arguments()[0]) == Some(Op::Uniform)
    }

    /// The steps of a loop and of those in it that are needed.
    fn nodes_in(&self, body: Scope) -> Vec<Id> {
        let nodes = |step: &Step| match *step {
            Step::Node(id) if self.needed[id.index()] => vec![id],
            Step::Loop(inner) => self.nodes_in(inner),
            _ => Vec::new(),
        };
        self.source.blocks[body].iter().flat_map(nodes).collect()
    }

    fn carry(&self, initial: Symbol<'a>) -> Symbol<'a> {
        self.sheet.node(|builder| builder.carry(initial.id))
    }

    /// Slopes go round the loop beside the values. So does one factor for all the noise that its turns have added.
    fn repeat(&mut self, body: Scope, scope: Scope) -> Result<()> {
        let (sheet, each, nodes) = (self.sheet, self.source.loop_at(body), self.nodes_in(body));
        let variables: Vec<_> = each.carried.iter().filter(|carried| self.needed[carried.inside.index()]).collect();
        if variables.is_empty() && scope != ROW {
            return Ok(());
        }
        let read = nodes.iter().flat_map(|&id| self.source[id].arguments().iter().copied().chain([id]));
        let read: Vec<Id> = read.chain(variables.iter().flat_map(|carried| [carried.initial, carried.next])).collect();
        let outer = read.iter().filter_map(|id| self.images.get(id)).flat_map(|image| image.slopes.keys().copied());
        let by_turn = nodes.iter().filter_map(|id| self.turns.get(id));
        let by_turn =
            by_turn.flat_map(|turns| if let Turns::Line(_, directions) = turns { &directions[..] } else { &[] });
        let entering: BTreeSet<usize> = outer.chain(by_turn.copied()).collect();
        let marks = if let Noise::Directions(marks) = self.noise { Some(marks) } else { None };
        let is_marked = |id: Id| marks.is_none_or(|marks| marks[id.index()]);
        let adds_noise =
            marks.is_some() && nodes.iter().any(|&id| self.source.op(id) == Some(Op::Normal) && is_marked(id));
        check_size(variables.len() * entering.len())?;

        let count = self.value(each.count);
        sheet.0.borrow_mut().line = each.line;
        sheet.0.borrow_mut().begin_loop(count.id);
        let (first_slot, mut sloped) = (self.directions, Vec::new());
        for carried in &variables {
            let initial = self.dual(carried.initial);
            let initial = if matches!(self.noise, Noise::Means) { relax::as_real(initial) } else { initial.clone() };
            let mut inside = Dual::from(self.carry(initial.value));
            if initial.value.ty() == Type::Real && is_marked(carried.inside) {
                sloped.push(carried.inside);
                inside
                    .slopes
                    .extend(entering.iter().map(|&direction| (direction, self.carry(initial.slope(direction)))));
                let slots = first_slot..first_slot + if adds_noise { sloped.len() } else { 0 };
                inside.slopes.extend(slots.map(|slot| (slot, self.carry(sheet.real(0.0)))));
            }
            self.images.insert(carried.inside, inside);
        }
        let slots = if adds_noise { sloped.len() } else { 0 };
        self.directions += slots;
        let rests = self.give_by_turn(body, count);
        self.block(body)?;

        let own_noise = |dual: &Dual<'a>| {
            Dual::new(
                dual.value,
                dual.slopes.range(first_slot..).map(|(&direction, &slope)| (direction - first_slot, slope)),
            )
        };
        let noisy = variables.iter().filter(|carried| adds_noise && sloped.contains(&carried.inside));
        let noisy: Vec<Dual> = noisy.map(|carried| own_noise(self.dual(carried.next))).collect();
        let factor = factor_of(sheet, joint_of(sheet, &noisy, self.directions - first_slot, 0)?, slots)?;
        self.directions = first_slot + slots;
        let mut next = Vec::new();
        for carried in &variables {
            let (inside, mut image) = (self.dual(carried.inside), self.dual(carried.next).clone());
            if inside.value.ty() == Type::Real {
                image = relax::as_real(&image);
            }
            let own = sloped.iter().position(|&id| id == carried.inside).unwrap_or(0);
            let slope = |&direction: &usize| match direction.checked_sub(first_slot) {
                Some(slot) => factor[triangle_row(own).start + slot],
                None => image.slope(direction),
            };
            next.extend(std::iter::once(image.value).chain(inside.slopes.keys().map(slope)).map(|symbol| symbol.id));
        }
        next.extend(rests);
        let after = sheet.0.borrow_mut().end_loop(&next);
        let mut after = after.into_iter().map(|id| sheet.at(id));
        for carried in &variables {
            let mut image = self.dual(carried.inside).clone();
            std::iter::once(&mut image.value)
                .chain(image.slopes.values_mut())
                .zip(&mut after)
                .for_each(|(own, new)| *own = new);
            self.images.insert(carried.after, image);
        }
        Ok(())
    }

    /// Gives the draws in `turns` their values. The result is what each bridge has left after the turn.
    fn give_by_turn(&mut self, body: Scope, count: Symbol<'a>) -> Vec<Id> {
        let (sheet, mut rests) = (self.sheet, Vec::new());
        for &step in &self.source.blocks[body] {
            let Step::Node(id) = step else { continue };
            let Some(&turns) = self.turns.get(&id) else { continue };
            let (count, turn) = (count.then(Op::ToReal), sheet.node(|builder| builder.local_clock(Clock::Turn)));
            // The lengths of the orthogonal polynomials on so many points.
            let (offset, spread) = (turn - (count - 1.0) * 0.5, (count.square() - 1.0) / 12.0);
            let lengths = [count, count * spread, count * spread * (count.square() - 4.0) / 15.0].map(Symbol::sqrt);
            let image = match turns {
                Turns::Bridge([level, slope]) => {
                    // What the draws that are left must add up to: as they are, and each times its place among them.
                    let sum = self.carry(level * lengths[0]);
                    let moment = self.carry(slope * lengths[1] + level * (lengths[0] * (count - 1.0) * 0.5));
                    let left = count - turn;
                    let (lever, tilt) = ((left * 4.0 - 2.0) / (left * (left + 1.0)), 6.0 / (left * (left + 1.0)));
                    let value = sum * lever - moment * tilt + sheet.normal() * (1.0 - lever).max(0.0).sqrt();
                    rests.extend([(sum - value).id, (moment - (sum - value)).id]);
                    value.into()
                }
                Turns::Line([level, slope], directions) => {
                    let heights = [sheet.real(1.0), offset, offset.square() - spread];
                    let shares: [Symbol; 3] = std::array::from_fn(|at| heights[at] * lengths[at].inverse_or_zero());
                    Dual::new(level * shares[0] + slope * shares[1], directions.into_iter().zip(shares))
                }
            };
            self.images.insert(id, image);
        }
        rests
    }
}
