"""The code in the manual's pages for Python and R runs, and R's client gives Python's answers."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

import motes
from support import ENDLESS, MODEL, PARAMS, ROOT, TOKEN, Y, eventually, jobs, log_likelihood

R_PRELUDE = f"""
source("clients/r/motes.R")
model <- {json.dumps(MODEL)}
data <- data.frame(y = c({", ".join(map(str, Y)).replace("nan", "NA")}))
"""


@pytest.fixture
def start(tmp_path, service):
    """Starts a script in a folder that looks like the repository, with a server in the variables."""
    for folder in ("examples", "clients"):
        (tmp_path / folder).symlink_to(ROOT / folder)

    def start(language: str, code: str) -> subprocess.Popen:
        (tmp_path / "script").write_text(code)
        return subprocess.Popen(
            [{"python": sys.executable, "r": "Rscript"}[language], "script"],
            cwd=tmp_path,
            env={**os.environ, "MOTES_URL": service, "MOTES_TOKEN": TOKEN},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def output_of(process: subprocess.Popen) -> str:
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output


@pytest.mark.parametrize("language", ["python", "r"])
def test_the_page_runs(start, service, language):
    page = (ROOT / f"docs/{language}.md").read_text(encoding="utf-8")
    output = output_of(start(language, "\n".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))))
    assert "beta" in output
    assert {job["status"] for job in jobs(service)} == {"succeeded"}


def test_r_sends_every_digit_and_reads_every_kind_of_value(start):
    code = """
    print_all <- function(...) cat(sprintf("%.17g", c(...)), "")
    params <- c(phi = 0.8, noise = 0.6)
    print_all(motes("likelihood", model, data = data, params = params, seed = 1)$log_likelihood)
    day <- data.frame(time = as.Date("2024-02-29"), y = 1 / 3)
    one <- motes("filter", model, data = day, params = params, quantiles = 0.5, keep = "x", seed = 1)
    print_all(one$time, one$filtered$x$quantiles$`0.5`)
    batch <- data.frame(phi = 0.8, noise = c(-1, 0.6))
    print_all(is.infinite(suppressWarnings(motes("likelihood", model, data = data, batch = batch))$log_likelihood))
    """
    values = [float(word) for word in output_of(start("r", R_PRELUDE + code)).split()]
    one = motes.filter(MODEL, {"time": ["2024-02-29"], "y": [1 / 3]}, params=PARAMS, seed=1)
    whole = motes.likelihood(MODEL, Y, params=PARAMS, seed=1).log_likelihood
    assert values == [whole, 19782, one.filtered["x"]["quantiles"]["0.5"][0], 1, 0]
    assert values[0] == pytest.approx(log_likelihood(**PARAMS), abs=0.2)


def test_r_keeps_time_zones_and_fractions_of_seconds(start):
    code = """
    timer <- "state seconds; initial { seconds = 0 }; transition { seconds = 86400 * dt }"
    print_gaps <- function(time, t0) {
      result <- motes("simulate", timer, data = data.frame(time = time), t0 = t0, precision = "f64")
      cat(result$simulated$seconds, "")
      result
    }
    # The clocks in Berlin skip the hour between these two rows.
    berlin <- as.POSIXct(c("2024-03-31 01:30:00", "2024-03-31 03:30:00"), tz = "Europe/Berlin")
    cat(print_gaps(berlin, as.POSIXlt("2024-03-31 09:00:00", tz = "Asia/Tokyo"))$dates[1], "")
    noon <- as.POSIXct("2024-03-01 12:00:00", tz = "UTC")
    invisible(print_gaps(noon + c(0.1, 0.35), noon))
    invisible(print_gaps(as.difftime(c(1, 3), units = "mins"), as.difftime(15, units = "secs")))
    """
    words = output_of(start("r", R_PRELUDE + code)).split()
    assert words.pop(2) == "2024-03-31T00:30:00"
    assert list(map(float, words)) == pytest.approx([1800, 3600, 0.1, 0.25, 45, 120], abs=1e-5)


def test_r_raises_the_errors_of_the_server(start):
    code = """
    for (fields in list(list(particle = 5), list(params = c(phi = 0, noise = -1)), list(token = "wrong"))) {
      tryCatch(do.call(motes, c(list("filter", model, data = data), fields)),
               motes_error = function(error) cat(error$code, conditionMessage(error), "\n"))
    }
    """
    pattern = r"(?s)invalid_job .*`particles`.*\ninvalid_operation line 8.*\nunauthorized .*token"
    assert re.match(pattern, output_of(start("r", R_PRELUDE + code)))


def test_an_interrupt_in_r_cancels_the_job(start, service):
    fields = ", ".join(f"{name} = {value!r}" for name, value in ENDLESS.items())
    process = start("r", f'{R_PRELUDE}\nmotes("fit", model, data = data, {fields})')
    # The first progress comes well after R has the job's id.
    eventually(lambda: any("progress" in job for job in jobs(service)))
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert [job["status"] for job in jobs(service)] == ["cancelled"]
