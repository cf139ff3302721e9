//! Distributions: how they are written, which arguments are valid, and how they spread over arrays.

mod densities;
mod draws;
mod family;
mod joint;
mod log_scale;
mod moments;
mod normal;
mod wrapped;

pub(super) use family::Family;
pub(super) use moments::Moments;
pub(super) use normal::{log_cdf, normal_cdf};

use super::functions::check_count;
use super::lowerer::{Lowered, Lowerer, Role};
use super::number::{Int, Number};
use super::prior::Bounds;
use super::value::{Shape, Value};
use crate::error::suggestion;
use crate::ir::{Symbol, Varies};
use crate::lang::Span;
use crate::lang::ast::{Annotation, Expression, Form};

/// A distribution with its arguments evaluated.
pub(super) struct Law<'a> {
    family: Family,
    arguments: Vec<Value<'a>>,
    spans: Vec<Span>,
    /// The components of a mixture.
    parts: Vec<Law<'a>>,
    /// The shape of a draw. A law for single numbers also fills any array, with independent draws.
    pub shape: Shape,
    span: Span,
}

impl<'a> Law<'a> {
    /// Whether the elements of a draw depend on each other.
    pub fn is_joint(&self) -> bool {
        matches!(self.family, Family::MvNormal | Family::Multinomial) || self.parts.iter().any(Self::is_joint)
    }

    pub fn is_discrete(&self) -> bool {
        self.family.is_discrete() || (self.family == Family::Mixture && self.parts.iter().all(Self::is_discrete))
    }

    /// The shape and the scale, if it is an `invgamma` whose arguments are known.
    pub fn inverse_gamma(&self) -> Option<[f64; 2]> {
        let (Family::InvGamma, &[shape, scale]) = (self.family, &self.at(0)[..]) else { return None };
        Some([shape.constant()?, scale.constant()?])
    }

    /// The arguments for one element.
    fn at(&self, element: usize) -> Vec<Symbol<'a>> {
        self.arguments.iter().map(|argument| argument.at(element).real()).collect()
    }

    /// Whether the argument at `index` is a zero that makes the distribution a point mass, as the limit of a mean of zero
    /// does. `values` are the arguments for one element.
    fn is_point_mass_by(&self, index: usize, values: &[Symbol<'a>]) -> Symbol<'a> {
        let argument = values[index];
        let never = argument.sheet.truth(false);
        // A continuous distribution that is degenerate for all particles and rows is a mistake, such as an improper prior.
        let may_degenerate = self.family.is_discrete() || argument.varies() > Varies::Parameters;
        let condition = match (self.family, index) {
            _ if !may_degenerate => return never,
            (Family::NegBinomial, 1) => values[0].equals(0.0),
            (Family::Gamma, 0) => values[1].above(0.0),
            (Family::Beta, _) => values[1 - index].above(0.0),
            (Family::BetaBinomial, 1 | 2) => values[3 - index].above(0.0),
            _ => return never,
        };
        argument.equals(0.0) & condition
    }

    fn fits(&self, shape: Shape) -> Lowered<()> {
        if self.shape == shape || (self.shape == Shape::Single && !self.is_joint()) {
            return Ok(());
        }
        Err(self.span.mistake(format!("this distribution is for {}, where {shape} is needed", self.shape)))
    }
}

impl<'a> Lowerer<'a> {
    pub fn law(&mut self, expression: &'a Expression) -> Lowered<Law<'a>> {
        let span = expression.span;
        let Form::Call(name, given) = &expression.form else {
            return Err(span
                .mistake("a distribution is needed here")
                .help("write one like `normal(0, 1)`, or assign with `=`"));
        };
        let family = Family::named(&name.text).ok_or_else(|| {
            let help = suggestion(Family::usual_name(&name.text), Family::names());
            name.span.mistake(format!("unknown distribution `{}`", name.text)).help(help)
        })?;
        let (given, parts) = given.split_at(if family == Family::Mixture { given.len().min(1) } else { given.len() });
        check_count(name, &family.argument_names(), given.len() + parts.len().min(1), span)?;
        let arguments = given.iter().map(|argument| self.expression(argument)).collect::<Lowered<Vec<_>>>()?;
        let parts = parts.iter().map(|part| self.law(part)).collect::<Lowered<Vec<_>>>()?;
        let shapes: Vec<Shape> = arguments.iter().map(|argument| argument.shape).collect();
        let shape = match (family, &shapes[..]) {
            (Family::MvNormal, &[mean, Shape::Matrix(size, columns)])
                if size == columns && [Shape::Single, Shape::Vector(size)].contains(&mean) =>
            {
                Shape::Vector(size)
            }
            (Family::Categorical, [Shape::Vector(_)]) => Shape::Single,
            (Family::Multinomial, &[Shape::Single, Shape::Vector(size)]) => Shape::Vector(size),
            (Family::Mixture, &[Shape::Vector(count)]) if count == parts.len() => {
                parts.iter().map(|part| part.shape).find(|&shape| shape != Shape::Single).unwrap_or(Shape::Single)
            }
            (Family::MvNormal | Family::Categorical | Family::Multinomial | Family::Mixture, _) => {
                let given: Vec<String> = shapes.iter().map(Shape::to_string).collect();
                return Err(span
                    .mistake(format!("`{}` cannot take {}", name.text, given.join(" and ")))
                    .help(family.needs()));
            }
            _ => self.common_shape(&arguments, span)?,
        };
        Ok(Law { family, arguments, spans: given.iter().map(|argument| argument.span).collect(), parts, shape, span })
    }

    /// Checks the arguments for one element, and gives the condition that they are valid.
    fn check_arguments(&self, law: &Law<'a>, element: usize, drawing: bool) -> Symbol<'a> {
        let (name, values) = (law.family.name(), law.at(element));
        let shown: Vec<(Span, Symbol)> = law.spans.iter().copied().zip(values.iter().copied()).collect();
        let mut conditions = Vec::new();
        for (index, &(argument, domain)) in law.family.arguments().iter().enumerate() {
            let Some((holds, rule)) = domain.test(law.arguments[index].at(element), drawing) else { continue };
            let holds = holds | law.is_point_mass_by(index, &values);
            self.require(holds, || format!("the {argument} of `{name}` must {rule}"), &shown[index..=index]);
            conditions.push(holds);
        }
        if let (Family::Uniform | Family::TruncNormal, &[.., low, high]) = (law.family, &values[..]) {
            let holds = if drawing && law.family == Family::Uniform { low.at_most(high) } else { low.below(high) };
            self.require(
                holds,
                || format!("the low end of `{name}` must be below the high end"),
                &shown[shown.len() - 2..],
            );
            conditions.push(holds);
        }
        if let (Family::Gamma | Family::InvGamma, &[shape, second]) = (law.family, &values[..]) {
            let holds = shape.is_finite() | second.is_finite();
            self.require(holds, || format!("the arguments of `{name}` must not both be infinite"), &shown);
            conditions.push(holds);
        }
        self.sheet.all(conditions)
    }

    /// A number that must be whole, as an int.
    fn whole(&self, number: Number<'a>, law: &Law<'a>) -> Int<'a> {
        number.int().unwrap_or_else(|| {
            let (real, name) = (number.real(), law.family.name());
            let rule = || format!("`{name}` gives whole numbers, so it has no density at a fraction");
            self.require(real.floor().equals(real), rule, &[]);
            Int::of_whole(real)
        })
    }

    pub fn draw(&mut self, law: &Law<'a>, shape: Shape) -> Lowered<Value<'a>> {
        law.fits(shape)?;
        let items = match law.family {
            Family::MvNormal => self.draw_mvnormal(law)?,
            Family::Multinomial => self.draw_multinomial(law)?,
            Family::Mixture => self.draw_mixture(law, shape)?,
            _ => (0..shape.elements())
                .map(|element| self.spend(8, law.span).and_then(|()| self.draw_one(law, element)))
                .collect::<Lowered<_>>()?,
        };
        Ok(Value::new(shape, items))
    }

    /// One log-density for each element of `y`, or one for all of them if the law is joint. Only a joint density
    /// allows for the elements that are not `present`.
    pub fn log_densities(
        &mut self,
        law: &Law<'a>,
        y: &Value<'a>,
        present: &[Symbol<'a>],
        is_angle: bool,
    ) -> Lowered<Vec<Symbol<'a>>> {
        law.fits(y.shape)?;
        match law.family {
            Family::MvNormal => Ok(vec![self.mvnormal_density(law, y, present, is_angle)?]),
            Family::Multinomial => Ok(vec![self.multinomial_density(law, y, present)?]),
            Family::Mixture => self.mixture_densities(law, y, present, is_angle),
            _ => {
                let density = |(element, &present)| {
                    self.spend(16, law.span)?;
                    self.under(present, |this| this.density_of_one(law, element, y.at(element), is_angle))
                };
                present.iter().enumerate().map(density).collect()
            }
        }
    }

    fn names_an_angle(&self, expression: &Expression) -> bool {
        match &expression.form {
            Form::Index(array, _) => self.names_an_angle(array),
            Form::Name(name) => self.find(name).is_some_and(|index| match self.bindings[index].role {
                Role::Observation(variable) => self.model.observations[variable].annotation == Annotation::Angle,
                Role::State => self.model.states[index].annotation == Annotation::Angle,
                _ => false,
            }),
            _ => false,
        }
    }

    /// `logpdf(y, law)`
    pub fn log_pdf(&mut self, y: &'a Expression, law: &'a Expression) -> Lowered<Value<'a>> {
        let (value, law) = (self.expression(y)?, self.law(law)?);
        let value = if value.shape == Shape::Single { self.fitted(&value, law.shape, y.span)? } else { value };
        let present = vec![self.sheet.truth(true); value.items.len()];
        let densities = self.log_densities(&law, &value, &present, self.names_an_angle(y))?;
        Ok(Value::new(
            if law.is_joint() { Shape::Single } else { value.shape },
            densities.into_iter().map(Number::Real),
        ))
    }

    /// `logcdf(y, law)` and `logprob(low, high, law)`
    pub fn log_probability(&mut self, ends: &'a [Expression], law: &'a Expression, span: Span) -> Lowered<Value<'a>> {
        let (values, law) = (ends.iter().map(|end| self.expression(end)).collect::<Lowered<Vec<_>>>()?, self.law(law)?);
        let scale = match law.family {
            Family::Normal => |y: Symbol<'a>| y,
            Family::LogNormal => |y: Symbol<'a>| y.max(0.0).log().max(-1e6),
            _ => return Err(law.span.mistake("`logcdf` and `logprob` take a `normal` or a `lognormal` distribution")),
        };
        let shape = self.common_shape(values.iter().chain(&law.arguments), span)?;
        self.spend(shape.elements() * 64, span)?;
        let probability = |element: usize| {
            self.check_arguments(&law, element, false);
            let [mean, sd] = law.at(element)[..] else { unreachable!("both laws have two arguments") };
            let given: Vec<Symbol> = values.iter().map(|value| value.at(element).real()).collect();
            Number::Real(match given[..] {
                [low, high] => {
                    let rule = || "the low end of `logprob` must not be above the high end".into();
                    self.require(low.at_most(high), rule, &[(ends[0].span, low), (ends[1].span, high)]);
                    normal::Interval::new(mean, sd, scale(low), scale(high)).log_probability()
                }
                _ => normal::log_cdf((scale(given[0]) - mean) / sd),
            })
        };
        Ok(Value::new(shape, (0..shape.elements()).map(probability)))
    }

    /// The range of an element of a parameter with this prior.
    pub fn bounds(&self, law: &Law<'a>, element: usize) -> Lowered<Bounds<'a>> {
        let (zero, one) = (Some(self.sheet.real(0.0)), Some(self.sheet.real(1.0)));
        // Users write a missing end as a huge number, and no step on that scale would ever be accepted.
        let end = |index: usize| {
            Some(law.arguments[index].at(element).real())
                .filter(|end| end.constant().is_none_or(|end| end.abs() < 1e15))
        };
        let (low, high) = match law.family {
            Family::LogNormal | Family::HalfNormal | Family::Exponential | Family::Gamma | Family::InvGamma => {
                (zero, None)
            }
            Family::Beta => (zero, one),
            Family::Uniform => (end(0), end(1)),
            Family::TruncNormal => (end(2), end(3)),
            Family::Multinomial => return Err(law.span.mistake("`multinomial` cannot be a prior")),
            Family::Mixture if law.parts.iter().any(|part| part.is_discrete() != law.is_discrete()) => {
                return Err(law.span.mistake("a prior cannot mix discrete and continuous distributions"));
            }
            Family::Mixture => {
                let parts = law.parts.iter().map(|part| self.bounds(part, element)).collect::<Lowered<Vec<_>>>()?;
                let widest = |a: Bounds<'a>, b: &Bounds<'a>| Bounds {
                    low: a.low.zip(b.low).map(|(a, b)| a.min(b)),
                    high: a.high.zip(b.high).map(|(a, b)| a.max(b)),
                };
                return Ok(parts.iter().fold(parts[0], widest));
            }
            _ => (None, None),
        };
        Ok(Bounds { low, high })
    }
}
