//! The syntax tree of a model.

use super::Span;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    MatrixProduct,
    Power,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    And,
    Or,
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub form: Form,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Form {
    Int(i32),
    Real(f64),
    Name(String),
    Array(Vec<Expression>),
    Index(Box<Expression>, Vec<Expression>),
    Call(Name, Vec<Expression>),
    Negate(Box<Expression>),
    Not(Box<Expression>),
    /// Operators applied from left to right. A long sum is flat, so that it is no deeper than a short one.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
}

impl Expression {
    /// Appends the name of each variable that the expression reads.
    pub fn collect_names<'a>(&'a self, names: &mut Vec<&'a str>) {
        let operands: Vec<&Self> = match &self.form {
            Form::Int(_) | Form::Real(_) => return,
            Form::Name(name) => return names.push(name),
            Form::Array(items) | Form::Call(_, items) => items.iter().collect(),
            Form::Index(array, indices) => indices.iter().chain([&**array]).collect(),
            Form::Negate(operand) | Form::Not(operand) => vec![operand],
            Form::Chain(first, rest) => rest.iter().map(|(_, operand)| operand).chain([&**first]).collect(),
        };
        for operand in operands {
            operand.collect_names(names);
        }
    }
}

/// What a statement writes to: `x`, `x[i]` or `x[i, j]`.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: Name,
    pub indices: Vec<Expression>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Right {
    /// After `=`.
    Value(Expression),
    /// After `~`.
    Law(Expression),
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub action: Action,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// The expressions are the sizes, if they are spelled out.
    Let(Name, Vec<Expression>, Right),
    Assign(Target, Right),
    Derivative(Target, Expression),
    Factor(Expression),
    If(Vec<(Expression, Vec<Statement>)>, Vec<Statement>),
    For(Name, Expression, Expression, Vec<Statement>),
    Substep(Expression, Vec<Statement>),
    Ode(Expression, Vec<Statement>),
}

impl Statement {
    /// Appends the name of each variable that this statement, or one inside it, reads at run time.
    pub fn collect_names<'a>(&'a self, names: &mut Vec<&'a str>) {
        self.walk(&mut |statement| match &statement.action {
            Action::Let(.., Right::Value(expression) | Right::Law(expression))
            | Action::Assign(_, Right::Value(expression) | Right::Law(expression))
            | Action::Derivative(_, expression)
            | Action::Factor(expression)
            | Action::Substep(expression, _)
            | Action::Ode(expression, _) => expression.collect_names(names),
            Action::If(branches, _) => {
                for (condition, _) in branches {
                    condition.collect_names(names);
                }
            }
            // Sizes, loop bounds and the indices of targets are constants.
            Action::For(..) => {}
        });
    }

    /// Calls `visit` on this statement and on all that are inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match &self.action {
            Action::If(branches, otherwise) => {
                branches.iter().flat_map(|(_, body)| body).chain(otherwise).for_each(|inner| inner.walk(visit));
            }
            Action::For(.., body) | Action::Substep(_, body) | Action::Ode(_, body) => {
                body.iter().for_each(|inner| inner.walk(visit));
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Const,
    Param,
    State,
    Input,
    Obs,
    Output,
}

impl Class {
    pub const ALL: [Self; 6] = [Self::Const, Self::Param, Self::State, Self::Input, Self::Obs, Self::Output];

    pub const fn keyword(self) -> &'static str {
        match self {
            Self::Const => "const",
            Self::Param => "param",
            Self::State => "state",
            Self::Input => "input",
            Self::Obs => "obs",
            Self::Output => "output",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Annotation {
    #[default]
    Real,
    Int,
    Angle,
    Step,
}

impl Annotation {
    pub const ALL: [Self; 4] = [Self::Real, Self::Int, Self::Angle, Self::Step];

    pub const fn keyword(self) -> &'static str {
        match self {
            Self::Real => "real",
            Self::Int => "int",
            Self::Angle => "angle",
            Self::Step => "step",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub class: Class,
    pub name: Name,
    pub sizes: Vec<Expression>,
    pub annotation: Option<Annotation>,
    /// A constant's value, a parameter's prior or an output's formula.
    pub definition: Option<std::sync::Arc<Expression>>,
}

#[derive(Clone, Debug, Default)]
pub struct Syntax {
    pub declarations: Vec<Declaration>,
    pub initial: Vec<Statement>,
    pub transition: Vec<Statement>,
    pub observation: Vec<Statement>,
}
