//! What a model declares: its names, their shapes and the values of its constants.

use super::lowerer::{Lowered, Lowerer, Place};
use super::number::Kind;
use super::value::{Shape, flatten};
use crate::error::{Error, Result, suggestion};
use crate::ir::Type;
use crate::lang::ast::{Annotation, Class, Declaration, Form, Syntax};
use crate::lang::{Source, parse};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::sync::Arc;

/// The most elements of all parameters, of all states, of all inputs or of all observations.
pub const MAX_ELEMENTS: usize = 100_000;

/// A parameter, state, input or observation.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub shape: Shape,
    pub annotation: Annotation,
    /// The position of its first element among all elements of its class.
    pub first: usize,
    pub(super) declaration: Declaration,
}

impl Variable {
    pub fn ty(&self) -> Type {
        if self.annotation == Annotation::Int { Type::Int } else { Type::Real }
    }

    pub fn positions(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.shape.elements()
    }

    pub fn element_names(&self) -> impl Iterator<Item = String> {
        (0..self.shape.elements()).map(|index| self.shape.name(&self.name, index))
    }

    pub fn has_prior_of(&self, family: &str) -> bool {
        self.declaration
            .definition
            .as_ref()
            .is_some_and(|law| matches!(&law.form, Form::Call(name, _) if name.text == family))
    }

    pub fn has_prior(&self) -> bool {
        self.declaration.definition.is_some()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Constant {
    pub shape: Shape,
    pub ty: Type,
    pub values: Arc<[f64]>,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub source: Source,
    pub parameters: Vec<Variable>,
    pub states: Vec<Variable>,
    pub inputs: Vec<Variable>,
    pub observations: Vec<Variable>,
    pub(super) outputs: Vec<Declaration>,
    pub(super) constants: Vec<Constant>,
    /// The class of each name, and its position in the list for that class.
    pub(super) names: HashMap<String, (Class, usize)>,
    pub(super) syntax: Syntax,
}

impl Model {
    /// `tables` has the values of the constants that the text declares without one.
    pub fn new(text: &str, tables: &Map<String, Value>) -> Result<Self> {
        let source = Source::new(text);
        let syntax = parse(&source)?;
        let mut declarations = syntax.declarations.clone();
        let open = declarations.iter().filter(|each| each.class == Class::Const && each.definition.is_none());
        let open: Vec<&str> = open.map(|each| each.name.text.as_str()).collect();
        if let Some(name) = tables.keys().find(|name| !open.contains(&name.as_str())) {
            let help = suggestion(name, open);
            return Err(Error::job(format!(
                "`constants` has `{name}`, which is not a `const` without a value; {help}"
            )));
        }
        let mut model = Self {
            source,
            syntax,
            parameters: Vec::new(),
            states: Vec::new(),
            inputs: Vec::new(),
            observations: Vec::new(),
            outputs: Vec::new(),
            constants: Vec::new(),
            names: HashMap::new(),
        };
        // Constants go first, since they size the rest.
        declarations.sort_by_key(|declaration| declaration.class != Class::Const);
        let mut work = 0;
        for declaration in declarations {
            model.declare(declaration, tables, &mut work)?;
        }
        Ok(model)
    }

    /// The elements of a class, in order, each with its name.
    pub fn elements(variables: &[Variable]) -> impl Iterator<Item = (String, &Variable)> {
        variables.iter().flat_map(|variable| variable.element_names().map(move |name| (name, variable)))
    }

    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(|output| output.name.text.as_str())
    }

    fn declare(&mut self, declaration: Declaration, tables: &Map<String, Value>, work: &mut usize) -> Result<()> {
        let (name, class) = (declaration.name.clone(), declaration.class);
        let (shape, formula) = self.evaluate(&declaration, work).map_err(|mistake| self.source.explain(mistake))?;
        let count = match class {
            Class::Const => {
                let constant = self.constant(&declaration, shape, formula, tables)?;
                self.constants.push(constant);
                self.constants.len()
            }
            Class::Output => {
                self.outputs.push(declaration);
                self.outputs.len()
            }
            Class::Param => push(&mut self.parameters, declaration, shape, &self.source)?,
            Class::State => push(&mut self.states, declaration, shape, &self.source)?,
            Class::Input => push(&mut self.inputs, declaration, shape, &self.source)?,
            Class::Obs => push(&mut self.observations, declaration, shape, &self.source)?,
        };
        self.names.insert(name.text, (class, count - 1));
        Ok(())
    }

    /// The declared shape, and the value if it is a constant with a formula.
    fn evaluate(&self, declaration: &Declaration, work: &mut usize) -> Lowered<(Shape, Option<Constant>)> {
        let name = &declaration.name;
        if self.names.contains_key(&name.text) {
            return Err(name.span.mistake(format!("`{}` is declared twice", name.text)));
        }
        if matches!(name.text.as_str(), "t" | "dt") {
            return Err(name.span.mistake(format!("`{}` is built in", name.text)).help("choose another name"));
        }
        let builder = Default::default();
        let mut lowerer = Lowerer::new(self, &builder, Place::Declaration);
        lowerer.work.set(*work);
        let shape = lowerer.shape(&declaration.sizes)?;
        let Some(formula) = declaration.definition.as_deref().filter(|_| declaration.class == Class::Const) else {
            return Ok((shape, None));
        };
        let value = lowerer.expression(formula)?;
        let value = if declaration.sizes.is_empty() { value } else { lowerer.fitted(&value, shape, formula.span)? };
        *work = lowerer.work.get();
        let values: Arc<[f64]> = value.items.iter().map(|item| item.real().constant().unwrap_or(f64::NAN)).collect();
        if values.iter().any(|value| value.is_nan()) || !lowerer.sheet.0.borrow().graph.checks.is_empty() {
            return Err(formula.span.mistake(format!("the value of `{}` is not a number", name.text)));
        }
        let ty = if value.kind() < Kind::Real && values.iter().copied().all(is_int) { Type::Int } else { Type::Real };
        Ok((shape, Some(Constant { shape: value.shape, ty, values })))
    }

    fn constant(
        &self,
        declaration: &Declaration,
        shape: Shape,
        formula: Option<Constant>,
        tables: &Map<String, Value>,
    ) -> Result<Constant> {
        let name = &declaration.name;
        let mistake = |message: &str| self.source.explain(name.span.mistake(format!("`{}` {message}", name.text)));
        let mut constant = match (formula, tables.get(&name.text)) {
            (Some(constant), _) => constant,
            (None, Some(table)) => {
                let values: Arc<[f64]> = flatten(table, shape, &format!("`{}` in `constants`", name.text))?.into();
                Constant { shape, ty: if values.iter().copied().all(is_int) { Type::Int } else { Type::Real }, values }
            }
            (None, None) => {
                return Err(mistake("has no value: write one after `=`, or give it in the job's `constants`"));
            }
        };
        match declaration.annotation {
            Some(Annotation::Int) if !constant.values.iter().copied().all(is_int) => {
                return Err(mistake("is an `int`, but its value is not a whole number below 2^31"));
            }
            Some(Annotation::Int) => constant.ty = Type::Int,
            Some(_) => constant.ty = Type::Real,
            None => {}
        }
        Ok(constant)
    }
}

fn is_int(value: f64) -> bool {
    f64::from(value as i32) == value
}

fn push(class: &mut Vec<Variable>, declaration: Declaration, shape: Shape, source: &Source) -> Result<usize> {
    let first = class.last().map_or(0, |last| last.positions().end);
    if shape.elements() > MAX_ELEMENTS - first {
        let keyword = declaration.class.keyword();
        let message = format!("the limit for `{keyword}` is {MAX_ELEMENTS} elements in all");
        return Err(source.explain(declaration.name.span.past_limit(message)));
    }
    let (name, annotation) = (declaration.name.text.clone(), declaration.annotation.unwrap_or_default());
    class.push(Variable { name, shape, annotation, first, declaration });
    Ok(class.len())
}
