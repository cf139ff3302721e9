//! The service, as real processes on real databases. It needs Debian's `postgresql`, and `unshare` for a full disk.

#![cfg(target_os = "linux")]

/// Makes a test for each database from each of these functions, which take a `Site`.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&crate::harness::Site::sqlite()) })*
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(&crate::harness::Site::postgres()) })*
        }
    };
}

mod crashes;
mod faults;
mod harness;
mod limits;
mod outages;
mod page;
mod routes;
mod safety;
mod workers;
