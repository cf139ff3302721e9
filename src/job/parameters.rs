//! The values of parameters: from `params`, and from tables of parameter vectors.

use crate::compile::{Model, Shape, Variable, flatten};
use crate::data::{Source, Table, Wanted};
use crate::error::{Error, Result, suggestion};
use crate::ir::Type;
use serde_json::{Map, Value};

/// A parameter or one of its elements: where it starts among all elements, and its shape.
fn find<'a>(model: &'a Model, name: &str, field: &str) -> Result<(&'a Variable, usize, Shape)> {
    let (array, spelled) = (name.split('[').next().unwrap_or(name), name.replace(' ', ""));
    let found =
        model.parameters.iter().find(|parameter| parameter.name == array).and_then(|parameter| match array == name {
            true => Some((parameter, parameter.first, parameter.shape)),
            false => Some((
                parameter,
                parameter.first + parameter.element_names().position(|element| element == spelled)?,
                Shape::Single,
            )),
        });
    found.ok_or_else(|| {
        let help = suggestion(name, model.parameters.iter().map(|parameter| parameter.name.as_str()));
        Error::job(format!("`{field}` has `{name:.60}`, which is not a parameter of the model; {help}"))
    })
}

fn checked(parameter: &Variable, value: f64, place: impl Fn() -> String) -> Result<f64> {
    match value {
        _ if value.is_nan() => Err(Error::job(format!("{} has no value", place()))),
        _ if parameter.ty() == Type::Int && f64::from(value as i32) != value => {
            Err(Error::job(format!("{} is {value}, but the parameter is an `int`", place())))
        }
        _ => Ok(value),
    }
}

/// A value for each element of each parameter that `given` names.
pub fn fixed(model: &Model, given: Option<&Map<String, Value>>, field: &str) -> Result<Vec<Option<f64>>> {
    let mut values = vec![None; Model::elements(&model.parameters).count()];
    for (name, value) in given.into_iter().flatten() {
        let ((parameter, first, shape), place) = (find(model, name, field)?, || format!("`{name}` in `{field}`"));
        for (slot, number) in values[first..].iter_mut().zip(flatten(value, shape, &place())?) {
            if slot.replace(checked(parameter, number, place)?).is_some() {
                return Err(Error::job(format!("{} is given twice", place())));
            }
        }
    }
    Ok(values)
}

/// The columns that a table of parameter vectors may have.
pub fn wanted(model: &Model) -> Vec<Wanted> {
    Model::elements(&model.parameters).map(|(name, _)| Wanted { header: name.clone(), name, is_time: false }).collect()
}

/// One whole vector for each row of the table in `field`, or just one if there is no table.
pub fn vectors(model: &Model, fixed: &[Option<f64>], table: Option<&Source>, field: &str) -> Result<Vec<Vec<f64>>> {
    let vectors = gather(model, fixed, table, field)?;
    match Model::elements(&model.parameters).zip(&vectors[0]).find(|(_, value)| value.is_nan()) {
        Some(((name, _), _)) => Err(Error::job(format!(
            "the parameter `{name}` has no value: give it in `params` (`--set {name}=...`) or in `{field}`"
        ))),
        None => Ok(vectors),
    }
}

/// The same, where some parameters may be left open.
pub fn partial_vectors(
    model: &Model,
    fixed: &[Option<f64>],
    table: Option<&Source>,
    field: &str,
) -> Result<Vec<Vec<Option<f64>>>> {
    let opened = |vector: Vec<f64>| vector.into_iter().map(|value| (!value.is_nan()).then_some(value)).collect();
    Ok(gather(model, fixed, table, field)?.into_iter().map(opened).collect())
}

/// A parameter with no value is NaN.
fn gather(model: &Model, fixed: &[Option<f64>], table: Option<&Source>, field: &str) -> Result<Vec<Vec<f64>>> {
    let wanted = wanted(model);
    let table = table.map(|source| Table::read(source, field, &wanted)).transpose()?;
    if let Some(table) = &table {
        let matched: std::collections::HashSet<&str> =
            wanted.iter().filter_map(|each| table.matched(&each.name)).collect();
        // A column with no header is an index, as R and pandas write one, and a column of text holds remarks.
        let mut unmatched = table.headers().iter().filter(|header| !matched.contains(header.as_str()));
        if let Some(header) = unmatched.find(|header| !header.is_empty() && !table.is_text_column(header)) {
            find(model, header, field)?;
            return Err(Error::job(format!("`{field}` has `{header:.60}` twice")));
        }
        if table.rows() == 0 {
            return Err(Error::job(format!("`{field}` has no parameter vectors")));
        }
        if table.rows().saturating_mul(fixed.len()) > 1 << 27 {
            return Err(Error::limit(format!("`{field}` makes more than 2^27 values of parameters")));
        }
    }
    let mut vectors = vec![Vec::with_capacity(fixed.len()); table.as_ref().map_or(1, Table::rows)];
    for ((name, parameter), &value) in Model::elements(&model.parameters).zip(fixed) {
        match (table.as_ref().and_then(|table| Some((table, table.column(&name)?))), value) {
            (Some(_), Some(_)) => return Err(Error::job(format!("`{name}` is in both `params` and `{field}`"))),
            (None, value) => vectors.iter_mut().for_each(|vector| vector.push(value.unwrap_or(f64::NAN))),
            (Some((table, column)), None) => {
                for (row, (vector, &value)) in vectors.iter_mut().zip(column).enumerate() {
                    vector
                        .push(checked(parameter, value, || format!("`{name}` in {} of `{field}`", table.place(row)))?);
                }
            }
        }
    }
    Ok(vectors)
}

/// The inferred elements of `vectors`, in the form of a `batch`.
pub fn as_batch(model: &Model, free: &[usize], vectors: &[&[f64]]) -> Map<String, Value> {
    fn nested(values: &[f64], shape: Shape, ty: Type) -> Value {
        match shape.parts() {
            Some((_, part)) => values.chunks(part.elements()).map(|values| nested(values, part, ty)).collect(),
            None if ty == Type::Int => (values[0] as i64).into(),
            None => values[0].into(),
        }
    }
    let mut batch = Map::new();
    for parameter in &model.parameters {
        let is_free = |position: &usize| free.binary_search(position).is_ok();
        let column = |first: usize, shape: Shape| {
            vectors.iter().map(|vector| nested(&vector[first..][..shape.elements()], shape, parameter.ty())).collect()
        };
        if parameter.positions().all(|position| is_free(&position)) {
            batch.insert(parameter.name.clone(), column(parameter.first, parameter.shape));
        } else {
            let elements =
                parameter.positions().zip(parameter.element_names()).filter(|(position, _)| is_free(position));
            batch.extend(elements.map(|(position, name)| (name, column(position, Shape::Single))));
        }
    }
    batch
}
