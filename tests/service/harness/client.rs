use super::{PATIENCE, eventually, jobs};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use ureq::http::{HeaderMap, Request};

pub struct Client {
    url: String,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.text).unwrap()
    }

    /// Checks that it is this error, in the one form, and that its message names `cause`.
    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str, cause: &str) {
        let body = self.json(status);
        let message = body["error"]["message"].as_str().unwrap();
        assert_eq!(body, serde_json::json!({"error": {"code": code, "message": message}}));
        assert!(message.contains(cause), "`{message}` does not name `{cause}`");
    }

    /// Of the job that it acknowledges, which may have ended already.
    #[track_caller]
    pub fn id(&self) -> String {
        self.json(if self.status == 200 { 200 } else { 202 })["id"].as_str().unwrap().to_owned()
    }
}

impl Client {
    pub fn new(url: &str) -> Self {
        let config =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE * 2));
        Self { url: url.to_owned(), agent: config.build().into() }
    }

    /// With connections of its own.
    pub fn reconnected(&self) -> Self {
        Self::new(&self.url)
    }

    /// None if the server is gone.
    pub fn try_send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Option<Reply> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = match method {
            "POST" => self.agent.run(request.body(body).unwrap()),
            _ => self.agent.run(request.body(()).unwrap()),
        };
        let (parts, mut body) = response.ok()?.into_parts();
        let text = body.with_config().limit(u64::MAX).read_to_string().ok()?;
        Some(Reply { status: parts.status.as_u16(), headers: parts.headers, text })
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Reply {
        self.try_send(method, path, headers, &[]).expect("the server answers")
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[])
    }

    pub fn try_post(&self, query: &str, headers: &[(&str, &str)], job: &Value) -> Option<Reply> {
        let headers = [headers, &[("content-type", "application/json")]].concat();
        self.try_send("POST", &format!("/v1/jobs{query}"), &headers, job.to_string().as_bytes())
    }

    pub fn post(&self, query: &str, headers: &[(&str, &str)], job: &Value) -> Reply {
        self.try_post(query, headers, job).expect("the server answers")
    }

    #[track_caller]
    pub fn submit(&self, job: &Value) -> String {
        self.post("", &[], job).id()
    }

    /// The job when it has ended.
    #[track_caller]
    pub fn run(&self, job: &Value) -> Value {
        self.post("?wait=120", &[], job).json(200)
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.get(&format!("/v1/jobs/{id}")).json(200)
    }

    #[track_caller]
    pub fn ended(&self, id: &str) -> Value {
        self.get(&format!("/v1/jobs/{id}?wait=120")).json(200)
    }

    /// Without `run`.
    #[track_caller]
    pub fn result(&self, id: &str) -> Value {
        let job = self.ended(id);
        assert_eq!(job["status"], "succeeded", "{job}");
        jobs::without_run(job["result"].clone())
    }

    pub fn cancel(&self, id: &str) -> Value {
        self.send("POST", &format!("/v1/jobs/{id}/cancel"), &[]).json(200)
    }

    #[track_caller]
    pub fn await_attempt(&self, id: &str, attempt: u64) {
        eventually("the job runs", || {
            Some(self.job(id)).filter(|job| job["status"] == "running" && job["attempts"] == attempt)
        });
    }

    pub fn list(&self, query: &str) -> Vec<Value> {
        self.get(&format!("/v1/jobs{query}")).json(200)["jobs"].as_array().unwrap().clone()
    }

    /// The name and the data of each.
    pub fn events(&self, id: &str) -> impl Iterator<Item = (String, Value)> + use<> {
        let response = self.agent.get(format!("{}/v1/jobs/{id}/events", self.url)).call().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut lines = BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok);
        std::iter::from_fn(move || {
            let mut field = |name| lines.find_map(|line| line.strip_prefix(name).map(str::to_owned));
            Some((field("event: ")?, serde_json::from_str(&field("data: ")?).unwrap()))
        })
    }
}
