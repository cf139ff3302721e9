//! Times the job on standard input through the library. It prints the seconds of each preparation and of each run, with
//! the last result. An argument sets the number of repeats.

use motes::job::{Devices, Job, Limits, Prepared, Watch};
use serde_json::json;
use std::time::Instant;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let repeats: usize = std::env::args().nth(1).map_or(Ok(1), |text| text.parse())?;
    let job = Job::from_json(&std::io::read_to_string(std::io::stdin())?)?;
    let (devices, limits, watch) = (Devices::default(), Limits::default(), Watch::default());
    let (mut preparing, mut running, mut result) = (Vec::new(), Vec::new(), None);
    for job in std::iter::repeat_n(job, repeats) {
        let start = Instant::now();
        let prepared = Prepared::new(job, None, &limits)?;
        let ready = Instant::now();
        let finished = prepared.run(&devices, &watch)?;
        running.push(ready.elapsed().as_secs_f64());
        preparing.push((ready - start).as_secs_f64());
        result = Some(finished.outcome);
    }
    println!("{}", json!({"prepare": preparing, "run": running, "result": result}));
    Ok(())
}
