//! Particle filters, likelihoods and fits for state-space models, with the same bits on a GPU and on the CPU.
//!
//! [`job`] is the way in. The modules are listed in layers, and each imports only from those above it.

pub mod error;

pub mod data;
pub mod lang;
pub mod math;

pub mod ir;

pub mod compile;
pub mod rewrite;

pub mod bank;

pub mod cpu;
pub mod gaussian;
pub mod gpu;

pub mod inference;
pub mod verify;

pub mod job;

pub mod web;

pub mod server;
