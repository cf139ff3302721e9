//! WGSL functions for the operations of the IR and for the formulas of the bank, written from their Rust definitions.

use super::writer::{ShaderMask, ShaderReal, ShaderWord, draw, function, literal, mask, real, word};
use crate::bank::summary::{centred, int_deviation, moment_terms, pooled_weight, rounded_weight, unit};
use crate::bank::weights::{self, Allotment, DEAD, GUARD_BITS, MAX_SHIFT};
use crate::ir::op::{Machine, Operands};
use crate::ir::{Op, Type};
use crate::math::random::Draw;
use crate::math::{Float, Real};
use std::marker::PhantomData;

pub fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::Real => "Real",
        Type::Int => "u32",
        Type::Bool => "bool",
    }
}

/// Writes the body of one operation's function.
struct Definition<F> {
    result: String,
    precision: PhantomData<F>,
}

impl<F: Float> Operands for Definition<F> {
    type Real = ShaderReal<F>;

    fn real(&self, index: usize) -> ShaderReal<F> {
        real(format_args!("a{index}"))
    }

    fn int(&self, index: usize) -> ShaderWord {
        word(format_args!("a{index}"))
    }

    fn mask(&self, index: usize) -> ShaderMask {
        mask(format_args!("a{index}"))
    }

    fn draw(&self) -> Draw<ShaderWord> {
        draw()
    }

    fn put_real(&mut self, value: ShaderReal<F>) {
        self.result = value.0.to_string();
    }

    fn put_int(&mut self, value: ShaderWord) {
        self.result = value.0.to_string();
    }

    fn put_mask(&mut self, value: ShaderMask) {
        self.result = value.0.to_string();
    }
}

impl<F: Float> Machine for Definition<F> {
    type Real = ShaderReal<F>;
    type Operands = Self;

    fn light(&mut self, _: usize, work: impl Fn(&mut Self)) {
        work(self);
    }

    fn shared_draw(&mut self, shape: impl Fn([ShaderWord; 4]) -> [ShaderReal<F>; 4]) {
        self.result =
            list("vec4", shape([0, 1, 2, 3].map(|index| word(format_args!("words[{index}]")))).map(|value| value.0));
    }

    fn look_up(&mut self, ty: Type) {
        let entry = "table_entry(draw.site + a0)";
        self.result = if ty == Type::Real { format!("unpack({entry})") } else { format!("{entry}.x") };
    }
}

pub fn list(constructor: &str, items: impl IntoIterator<Item = impl ToString>) -> String {
    format!("{constructor}({})", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}

/// Whether one call serves the four particles of a thread.
pub fn is_shared_draw(op: Op) -> bool {
    op.is_random() && !op.is_sampler()
}

/// The value of a shared draw for the one particle of `draw`.
pub fn format_single_draw(op: Op, draw: &str) -> String {
    format!("select_from_pair(op_{op:?}(select_word_pair(random_words(shared_draw({draw})), draw)), draw)")
}

/// Whether its function takes a `Draw` after its arguments. A lookup finds its table's start there.
pub fn takes_draw(op: Op) -> bool {
    op.is_sampler() || matches!(op, Op::RealLookup | Op::IntLookup)
}

/// The parameters of an operation's function, with each type passed through `wrap`.
pub fn parameters(op: Op, wrap: fn(&str) -> String) -> impl Iterator<Item = String> {
    let arguments =
        op.arguments().iter().enumerate().map(move |(index, &ty)| format!("a{index}: {}", wrap(type_name(ty))));
    arguments.chain(takes_draw(op).then(|| "draw: Draw".to_owned()))
}

/// `op_Add` and the like.
pub fn operation<F: Float>(op: Op) -> String {
    let signature = match is_shared_draw(op) {
        true => format!("op_{op:?}(words: vec4<u32>) -> vec4<Real>"),
        false => {
            format!("{} -> {}", list(&format!("op_{op:?}"), parameters(op, str::to_owned)), type_name(op.result()))
        }
    };
    function(&signature, || {
        let mut definition = Definition::<F> { result: String::new(), precision: PhantomData };
        op.apply(&mut definition);
        definition.result
    })
}

/// The formulas of `bank::weights`, and the generator.
pub fn weight_formulas<F: Float>() -> String {
    let real = real::<F>;
    let halves = |name: &str| ["x", "y"].map(|half| word(format_args!("{name}.{half}")));
    let particles = || ShaderReal::<F>::from_int(word("particles"));
    [
        format!("const DEAD = {};\n", literal(F::PRECISION, DEAD)),
        format!("const GUARD_BITS = {GUARD_BITS}u;\nconst MAX_SHIFT = {MAX_SHIFT}u;\n\n"),
        "struct Weight {\n    log_weight: Real,\n    is_invalid: bool,\n}\n\n".to_owned(),
        function("random_words(draw: Draw) -> vec4<u32>", || list("vec4", draw().words().map(|word| word.0))),
        function("carried(log_weight: Real, top: Real) -> Real", || weights::carried(real("log_weight"), real("top")).0.to_string()),
        function("weigh(before: Real, log_density: Real, valid: bool, finite: bool) -> Weight", || {
            let (log_weight, is_invalid) = weights::weigh(real("before"), real("log_density"), mask("valid"), mask("finite"));
            list("Weight", [log_weight.0, is_invalid.0])
        }),
        function("exponent(top: Real) -> Real", || weights::exponent(real("top")).0.to_string()),
        function("quantise(log_weight: Real, scale: Real) -> vec2<u32>", || {
            let (weight, square) = weights::quantise(real("log_weight"), real("scale"));
            list("vec2", [weight.0, square.0])
        }),
        function("shift(tile_top: Real, top: Real) -> u32", || weights::shift(real("tile_top"), real("top")).0.to_string()),
        function(
            "close_row(sum: Real, error: Real, banked: Real, top: Real, weights: Wide, squares: Wide, particles: u32) -> vec4<Real>",
            || {
                let sum = [real("sum"), real("error")];
                let closed = weights::close_row(sum, real("banked"), real("top"), halves("weights"), halves("squares"), particles());
                list("vec4", closed.map(|value| value.0))
            },
        ),
        function("offspring_rate(total: u32, particles: u32) -> Real", || weights::offspring_rate(word("total"), particles()).0.to_string()),
        function("fixed_offspring_rate(rate: Real, bits: u32) -> u32", || weights::fixed_offspring_rate(real("rate"), word("bits")).0.to_string()),
        function("tile_rate(rate: Real, bits: u32) -> Real", || weights::tile_rate(real("rate"), word("bits")).0.to_string()),
        function("offspring_end(cumulative: u32, start: u32, end: u32, fraction: u32, rate: Real, sum: u32) -> u32", || {
            let [start, end, fraction, sum] = ["start", "end", "fraction", "sum"].map(word);
            weights::offspring_end(word("cumulative"), Allotment { start, end, fraction, rate: real("rate"), sum }).0.to_string()
        }),
    ]
    .concat()
}

/// The formulas of `bank::summary`.
pub fn summary_formulas<F: Float>() -> String {
    let real = real::<F>;
    [
        function("pooled_weight(log_weight: Real, top: Real, scale: Real) -> Real", || {
            pooled_weight(real("log_weight"), real("top"), real("scale")).0.to_string()
        }),
        function("rounded_weight(weight: Real) -> u32", || rounded_weight(real("weight")).0.to_string()),
        function("centred(angle: Real, centre: Real) -> Real", || centred(real("angle"), real("centre")).0.to_string()),
        function("int_deviation(value: u32, median: u32) -> Real", || {
            int_deviation::<ShaderReal<F>>(word("value"), word("median")).0.to_string()
        }),
        function("unit(least: Real, greatest: Real) -> Real", || unit(real("least"), real("greatest")).0.to_string()),
        function("moment_terms(weight: Real, deviation: Real, scale: Real) -> array<u32, 6>", || {
            list("array", moment_terms(real("weight"), real("deviation"), real("scale")).map(|term| term.0))
        }),
    ]
    .concat()
}
