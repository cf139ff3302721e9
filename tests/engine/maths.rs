//! The maths and the resampler, against independent values.

use motes::bank::Tally;
use motes::bank::weights::{DEAD, Weighing};
use motes::ir::Op;
use motes::ir::evaluate::{Drawer, compute};
use motes::math::random::{normal_pair, threefry, uniform};
use motes::math::scalar::Bits;
use motes::math::{Precision, Scalar};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

#[test]
fn threefry_gives_the_known_answers_of_random123() {
    let digits = ([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89]);
    let known = [
        (([0; 4], [0; 4]), [0x531c7e4f, 0x39491ee5, 0x2c855a92, 0x3d6abf9a]),
        (([u32::MAX; 4], [u32::MAX; 4]), [0xc4189358, 0x1c9cc83a, 0xd5881c67, 0x6a0a89e0_u32]),
        (digits, [0x4aa71d8f, 0x734738c2, 0x431fc6a8, 0xae6debf1]),
    ];
    for ((counter, key), answer) in known {
        // The published answers are for 13 rounds, one more than ours.
        let [a, b, c, d] = threefry(key.map(Bits), counter.map(Bits)).map(|Bits(word)| word);
        let (left, right) = (a.wrapping_add(b), c.wrapping_add(d));
        assert_eq!([left, b.rotate_left(6) ^ left, right, d.rotate_left(20) ^ right], answer);
    }
}

#[test]
fn functions_are_good_to_a_few_units_in_the_last_place() {
    type Case = (Op, fn(f64) -> f64, f64, f64, f64);
    let tail = |x: f64| libm::erfc(x / 2_f64.sqrt()) / 2.0 * (x * x / 2.0).exp();
    // The last number is the size under which the error is absolute.
    let cases: [Case; 9] = [
        (Op::Exp, f64::exp, -80.0, 80.0, 0.0),
        (Op::Expm1, f64::exp_m1, -20.0, 20.0, 0.0),
        (Op::Log, f64::ln, 0.0, 1e6, 0.0),
        (Op::Log, f64::ln, 0.99, 1.01, 0.0),
        (Op::Log1p, f64::ln_1p, -0.9, 50.0, 0.0),
        (Op::Sin, f64::sin, -100.0, 100.0, 0.5),
        (Op::Cos, f64::cos, -100.0, 100.0, 0.5),
        (Op::Lgamma, libm::lgamma, 0.0, 1e4, 30.0),
        // Further out, `tail` itself loses digits.
        (Op::ScaledNormalTail, tail, 0.0, 1.0, 0.0),
    ];
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(1);
    for (precision, unit) in [(Precision::F32, f32::EPSILON.into()), (Precision::F64, f64::EPSILON)] {
        let apply = |op, a, b| compute(precision, op, [a, b, 0.0], 0, Drawer::default(), &Default::default());
        for (op, exact, low, high, floor) in cases {
            for _ in 0..5000 {
                let x = generator.random_range(low..high);
                let x =
                    precision.round(if low * high <= 0.0 { x * 10_f64.powi(-generator.random_range(0..8)) } else { x });
                let error = (apply(op, x, 0.0) - exact(x)).abs() / exact(x).abs().max(floor) / unit;
                assert!(error < 5.0, "{op:?}({x}) in {precision} is off by {error} units");
            }
        }
        for _ in 0..5000 {
            let [y, x] = [(); 2].map(|()| precision.round(generator.random_range(-5.0..5.0)));
            assert!((apply(Op::Atan2, y, x) / y.atan2(x) - 1.0).abs() < 5.0 * unit, "atan2({y}, {x}) in {precision}");
        }
    }
}

#[test]
fn the_extreme_random_words_give_ordinary_draws() {
    for word in [0, 1, 0xffff_ff00, u32::MAX].map(Bits) {
        let (Scalar::<f32>(u), (Scalar::<f32>(a), Scalar(b))) = (uniform(word), normal_pair(word, word));
        assert!(u > 0.0 && u < 1.0 && a.abs() < 7.0 && b.abs() < 7.0);
        let draw = |op, args| compute(Precision::F32, op, args, 256, Drawer::default(), &Default::default());
        for u in [f64::from(u), 0.0, 1.0 - 2_f64.powi(-24)] {
            for (n, p) in
                [(6.0, 0.45), (1.0, 0.5), (0.0, 0.3), (100.0, 0.0), (100.0, 1.0), (6e7, 2e-8), (2e9, 0.5), (130.0, 0.4)]
            {
                assert!((0.0..=n).contains(&draw(Op::Binomial, [n, f64::ln_1p(-p), u])), "binomial({n}, {p}) at {u}");
            }
            for mean in [0.0, 1e-9, 3.0, 63.0, 1e9] {
                assert!(
                    (draw(Op::Poisson, [mean, u, 0.0]) - mean).abs() <= 15.0 * (mean + 1.0).sqrt(),
                    "poisson({mean}) at {u}"
                );
            }
        }
    }
}

#[test]
fn offspring_are_those_of_exact_systematic_resampling() {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(2);
    for (particles, spread) in [(1, 1.0), (2, 3.0), (256, 0.0), (257, 5.0), (3000, 40.0), (3000, 1e20), (700_001, 8.0)]
    {
        let mut log_weights: Vec<f64> =
            (0..particles).map(|_| Precision::F32.round(-spread * generator.random::<f64>())).collect();
        // Whole tiles of dead particles, the first and the last among them.
        for index in (0..particles)
            .filter(|index| particles > 1000 && (index / 256 % 3 == 0 || index % 7 == 0 || index + 300 > particles))
        {
            log_weights[index] = Precision::F32.round(DEAD);
        }
        let top = log_weights.iter().copied().fold(f64::MIN, f64::max);
        let weights: Vec<f64> = log_weights.iter().map(|log_weight| (log_weight - top).exp2()).collect();
        let total: f64 = weights.iter().sum();
        for jitter in [0, 0x7f_1234, 0xff_ffff] {
            let ancestors = Weighing::new(Precision::F32, &log_weights).ancestors(&Tally {
                top,
                resamples: true,
                jitter,
                ..Tally::default()
            });
            assert_eq!(ancestors.len(), particles);
            assert!(ancestors.is_sorted() && ancestors.iter().all(|&ancestor| weights[ancestor] > 0.0));
            let mut so_far = 0.0;
            for (index, weight) in weights.iter().enumerate() {
                so_far += weight;
                let exact = (so_far / total * particles as f64 + f64::from(jitter) / 16_777_216.0).floor();
                assert!(
                    (ancestors.partition_point(|&ancestor| ancestor <= index) as f64 - exact).abs() <= 1.0,
                    "particle {index} of {particles}"
                );
            }
        }
    }
}
