//! Every kernel is valid, and fences its arithmetic. Software adapters would hide a missing fence, so naga's IR is
//! read.

use crate::common::{VOLATILITY, prepare};
use motes::gpu::{Dialect, Kernel, Width, without_contraction};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{BinaryOperator, Block, Expression, Handle, MathFunction, ScalarKind, Statement};
use serde_json::json;
use std::collections::BTreeSet;

/// They estimate freely, and then correct the estimate.
const CORRECTED: [&str; 6] = [
    "divide_by_remainder",
    "square_root_by_remainder",
    "nearest",
    "divide_fused",
    "refine_reciprocal",
    "square_root_fused",
];

fn fenced(block: &Block, module: &naga::Module, found: &mut Vec<Handle<Expression>>) {
    for statement in block {
        match statement {
            Statement::Call { function, arguments, .. }
                if module.functions[*function].name.as_deref() == Some("fence") =>
            {
                found.extend(arguments)
            }
            Statement::Block(inner) => fenced(inner, module, found),
            Statement::If { accept: first, reject: second, .. }
            | Statement::Loop { body: first, continuing: second, .. } => {
                [first, second].into_iter().for_each(|inner| fenced(inner, module, found));
            }
            _ => {}
        }
    }
}

/// The functions with float arithmetic that a compiler is free to change.
fn unfenced(source: &str) -> Vec<String> {
    let module =
        naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(
        ValidationFlags::all(),
        Capabilities::IMMEDIATES | Capabilities::FLOAT64 | Capabilities::SHADER_INT64,
    )
    .validate(&module)
    .unwrap();
    let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let is_loose = |(function, info): &(&naga::Function, &naga::valid::FunctionInfo)| {
        let mut safe = Vec::new();
        fenced(&function.body, &module, &mut safe);
        function.expressions.iter().any(|(handle, expression)| {
            let is_float = info[handle].ty.inner_with(&module.types).scalar_kind() == Some(ScalarKind::Float);
            is_float
                && match expression {
                    Expression::Binary {
                        op: BinaryOperator::Add | BinaryOperator::Subtract | BinaryOperator::Multiply,
                        ..
                    }
                    | Expression::Math { fun: MathFunction::Floor, .. } => !safe.contains(&handle),
                    Expression::Math { fun, .. } => *fun != MathFunction::Max,
                    Expression::Binary { .. } | Expression::Unary { .. } => true,
                    _ => false,
                }
        })
    };
    let all = functions.chain([(&module.entry_points[0].function, info.get_entry_point(0))]);
    all.filter(is_loose).filter_map(|(function, _)| function.name.clone()).collect()
}

#[test]
fn only_the_corrected_division_and_root_are_unfenced() {
    let model = "const table = [1.5, 2, 4]; param secret_name; state x; state k: int; obs y; initial { x ~ truncnormal(0, 1, 0, 2); k = 0 }
        transition { k ~ binomial(k + 5, logistic(x)); let n ~ negbinomial(x^2, 2); x = interp(table, atan2(sin(x), cos(n)))^secret_name + lgamma(k + t) }
        observation { y ~ student_t(x, 0, 1); factor logcdf(y, normal(x * t * secret_name, 1)) }";
    use Kernel::*;
    for precision in ["f32", "f64"] {
        let staged = prepare(&json!({"task": "filter", "model": model, "data": {"y": [1]}, "params": {"secret_name": 1}, "precision": precision})).unwrap().staged;
        for kernel in [
            Gather,
            Propagate(Width::One),
            Propagate(Width::Four),
            Reduce,
            Scan(64),
            Scan(256),
            SmallFilter(3, Width::One),
            SmallFilter(3, Width::Four),
            Interpret,
            Collect,
            Fork,
            Histogram,
            Pick,
            Moments,
        ] {
            let source = kernel.source(&staged.plan, Dialect::default());
            assert!(!source.contains("secret_name"));
            let mut loose = unfenced(&source);
            loose.retain(|name| !CORRECTED.contains(&name.as_str()));
            assert_eq!(loose, [""; 0], "{kernel:?} in {precision}");
        }
        let without_fences = Propagate(Width::Four).source(&staged.plan, Dialect::default()).replace("= fence(", "= (");
        assert!(unfenced(&without_fences).contains(&"op_Sin".to_owned()));
    }
}

#[test]
fn without_fences_every_sum_and_product_is_marked() {
    let job =
        json!({"task": "filter", "model": VOLATILITY, "data": {"y": [1]}, "params": {"mu": 0, "rho": 0.5, "sigma": 1}});
    let dialect = Dialect { is_contraction_off: true, has_fma: true, subgroup: Some(32) };
    let words = without_contraction(
        &Kernel::SmallFilter(2, Width::Four).source(&prepare(&job).unwrap().staged.plan, dialect),
        true,
    );
    let (words, mut at) = (words.unwrap(), 5);
    let (mut results, mut marked) = (BTreeSet::new(), BTreeSet::new());
    // The numbers are from the SPIR-V specification: OpFAdd, OpFSub, OpFMul, OpVectorTimesScalar, OpExtInst with Fma, and OpDecorate with
    // NoContraction.
    while let Some(first) = words.get(at) {
        match first & 0xffff {
            129 | 131 | 133 | 142 => drop(results.insert(words[at + 2])),
            12 if words[at + 4] == 50 => drop(results.insert(words[at + 2])),
            71 if words[at + 2] == 42 => drop(marked.insert(words[at + 1])),
            _ => {}
        }
        at += (first >> 16) as usize;
    }
    assert!(results.len() > 100 && results == marked);
}
