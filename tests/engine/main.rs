//! The engine's tests, as one binary so that they link once. Those on a GPU fail if there is no adapter.

mod checkpoints;
mod command_line;
mod common;
mod data_files;
mod distributions;
mod edge_cases;
mod extras;
mod filtering;
mod fit_accuracy;
mod fitting;
mod fused_arithmetic;
mod gaussian;
mod golden;
mod identical;
mod language;
mod manual;
mod maths;
mod mistakes;
mod oracle;
mod precision;
mod random_models;
mod shaders;
mod times;
mod toolbox;
