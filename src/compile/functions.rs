//! The built-in functions.

use super::expressions::round;
use super::laws::{Family, normal_cdf};
use super::lowerer::{Lowered, Lowerer};
use super::number::{Int, Number};
use super::probability::{log_complement, log_probability};
use super::value::{Shape, Value};
use crate::error::suggestion;
use crate::ir::{Op, Symbol};
use crate::lang::Span;
use crate::lang::ast::{Expression, Name};

/// Each function with its arguments. Those in brackets may be left out.
const FUNCTIONS: &[(&str, &[&str])] = &[
    ("exp", &["x"]),
    ("log", &["x"]),
    ("log1p", &["x"]),
    ("expm1", &["x"]),
    ("sqrt", &["x"]),
    ("abs", &["x"]),
    ("min", &["a", "[b]"]),
    ("max", &["a", "[b]"]),
    ("clamp", &["x", "low", "high"]),
    ("floor", &["x"]),
    ("round", &["x"]),
    ("sin", &["x"]),
    ("cos", &["x"]),
    ("tan", &["x"]),
    ("tanh", &["x"]),
    ("atan2", &["y", "x"]),
    ("hypot", &["x", "y"]),
    ("logistic", &["x"]),
    ("logit", &["p"]),
    ("softplus", &["x"]),
    ("lgamma", &["x"]),
    ("logaddexp", &["a", "b"]),
    ("normal_cdf", &["z"]),
    ("mod", &["x", "divisor"]),
    ("interp", &["table", "i", "[j]"]),
    ("sum", &["array"]),
    ("dot", &["a", "b"]),
    ("transpose", &["matrix"]),
    ("diag", &["array"]),
    ("logpdf", &["y", "distribution"]),
    ("logcdf", &["y", "distribution"]),
    ("logprob", &["low", "high", "distribution"]),
];

/// Checks that a function or a distribution got as many arguments as it takes.
pub(super) fn check_count(name: &Name, takes: &[&str], given: usize, span: Span) -> Lowered<()> {
    let needed = takes.iter().filter(|argument| !argument.starts_with('[')).count();
    if (needed..=takes.len()).contains(&given) {
        return Ok(());
    }
    let (name, amount) = (&name.text, if given < needed { "few" } else { "many" });
    Err(span
        .mistake(format!("`{name}` has too {amount} arguments"))
        .help(format!("write `{name}({})`", takes.join(", "))))
}

impl<'a> Lowerer<'a> {
    pub fn call(&mut self, name: &'a Name, arguments: &'a [Expression], span: Span) -> Lowered<Value<'a>> {
        let function = name.text.as_str();
        let Some((_, takes)) = FUNCTIONS.iter().find(|(known, _)| *known == function) else {
            return Err(match Family::named(function) {
                Some(_) => name.span.mistake(format!("`{function}` is a distribution")).help("draw from it with `~`"),
                None => {
                    let help = suggestion(function, FUNCTIONS.iter().map(|(known, _)| *known));
                    name.span.mistake(format!("unknown function `{function}`")).help(help)
                }
            });
        };
        check_count(name, takes, arguments.len(), span)?;
        match (function, arguments) {
            ("interp", [table, at @ ..]) => return self.interpolate(table, at, span),
            ("logpdf", [y, law]) => return self.log_pdf(y, law),
            ("logcdf" | "logprob", [bounds @ .., law]) => return self.log_probability(bounds, law, span),
            _ => {}
        }
        let values = arguments.iter().map(|argument| self.expression(argument)).collect::<Lowered<Vec<_>>>()?;
        let shape = self.common_shape(&values, span)?;
        let items = || values[0].items.iter().copied();
        let entries = |shape: Shape, entry: &dyn Fn(usize) -> Number<'a>| {
            self.spend(shape.elements(), span).map(|()| Value::new(shape, (0..shape.elements()).map(entry)))
        };
        match (function, &values[..], shape) {
            ("sum", ..) => Ok(Value::single(self.total(items().collect()))),
            ("min", [array], Shape::Vector(_) | Shape::Matrix(..)) => {
                Ok(Value::single(items().fold(array.at(0), Number::min)))
            }
            ("max", [array], Shape::Vector(_) | Shape::Matrix(..)) => {
                Ok(Value::single(items().fold(array.at(0), Number::max)))
            }
            ("dot", [a, b], Shape::Vector(_)) => self.matrix_product(a, b, span),
            ("transpose", [matrix], Shape::Matrix(rows, columns)) => {
                entries(Shape::Matrix(columns, rows), &|index| matrix.at(index % rows * columns + index / rows))
            }
            ("diag", [vector], Shape::Vector(size)) => {
                let zero = Number::from(self.sheet.int(0)).widened(vector.kind());
                entries(Shape::Matrix(size, size), &|index| {
                    if index % (size + 1) == 0 { vector.at(index / size) } else { zero }
                })
            }
            ("diag", [matrix], Shape::Matrix(size, columns)) if size == columns => {
                entries(Shape::Vector(size), &|index| matrix.at(index * (size + 1)))
            }
            ("dot" | "transpose" | "diag", ..) | ("min" | "max", [_], _) => {
                Err(span.mistake(format!("`{function}` cannot take {shape}")))
            }
            _ => entries(shape, &|index| {
                let numbers: Vec<Number> = values.iter().map(|value| value.at(index)).collect();
                self.check_domain(function, &numbers, arguments);
                by_element(function, &numbers)
            }),
        }
    }

    fn check_domain(&self, function: &str, numbers: &[Number<'a>], arguments: &[Expression]) {
        let shown: Vec<_> =
            arguments.iter().zip(numbers).map(|(argument, number)| (argument.span, number.real())).collect();
        let x = numbers[0].real();
        let (holds, needs) = match function {
            "log" | "sqrt" => (x.at_least(0.0), "a number that is not negative"),
            "log1p" => (x.at_least(-1.0), "a number of at least -1"),
            "logit" => (x.at_least(0.0) & x.at_most(1.0), "a number between 0 and 1"),
            "lgamma" => (x.at_least(0.0), "a number that is not negative"),
            "mod" => (numbers[1].truth(), "a divisor that is not zero"),
            "clamp" => (numbers[1].at_most(numbers[2]), "a lower bound that is not above the upper one"),
            _ => return,
        };
        self.require(holds, || format!("`{function}` needs {needs}"), &shown);
    }
}

fn by_element<'a>(function: &str, numbers: &[Number<'a>]) -> Number<'a> {
    match (function, numbers) {
        ("abs", &[x]) if x.int().is_some() => x.max(x.negated()),
        ("floor" | "round", &[x]) if x.int().is_some() => x,
        ("floor", &[x]) => Number::Int(Int::of_whole(x.real().floor())),
        ("round", &[x]) => Number::Int(round(x.real())),
        ("min", &[a, b]) => a.min(b),
        ("max", &[a, b]) => a.max(b),
        ("clamp", &[x, low, high]) => x.max(low).min(high),
        ("mod", &[a, b]) => a.modulo(b),
        ("atan2", &[y, x]) => Number::Real(y.real().with(Op::Atan2, x.real())),
        ("hypot", &[x, y]) => Number::Real((x.real().square() + y.real().square()).sqrt()),
        ("logaddexp", &[a, b]) => Number::Real(a.real().log_add_exp(b.real())),
        _ => Number::Real(of_one_real(function, numbers[0].real())),
    }
}

fn of_one_real<'a>(function: &str, x: Symbol<'a>) -> Symbol<'a> {
    match function {
        "exp" => x.exp(),
        "log" => log_probability(x),
        "log1p" => x.inside(Op::Neg).map_or_else(|| x.log1p(), log_complement),
        "expm1" => x.expm1(),
        "sqrt" => x.sqrt(),
        "abs" => x.abs(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.sin() / x.cos(),
        "tanh" => {
            let change = (x.abs() * -2.0).expm1();
            let negative = change / (change + 2.0);
            x.below(0.0).pick(negative, -negative)
        }
        "logistic" => x.logistic(),
        "logit" => log_probability(x) - log_complement(x),
        "softplus" => x.softplus(),
        "lgamma" => x.then(Op::Lgamma),
        "normal_cdf" => normal_cdf(x),
        _ => unreachable!("`{function}` is in the table of functions"),
    }
}
