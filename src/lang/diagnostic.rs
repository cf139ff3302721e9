//! Places in a model's text, and mistakes shown at them.

use crate::error::{Code, Error};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A range of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake { span: self, code: Code::InvalidModel, message: message.into(), help: None }
    }

    pub fn past_limit(self, message: impl Into<String>) -> Mistake {
        Mistake { code: Code::LimitExceeded, ..self.mistake(message) }
    }
}

#[derive(Clone, Debug)]
pub struct Mistake {
    span: Span,
    code: Code,
    message: String,
    help: Option<String>,
}

impl Mistake {
    pub fn titled(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub fn is_past_limit(&self) -> bool {
        self.code == Code::LimitExceeded
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { text, line_starts }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Counted from 1.
    pub fn line_of(&self, span: Span) -> u32 {
        self.line_starts.partition_point(|&start| start <= span.start) as u32
    }

    pub fn line(&self, number: u32) -> String {
        let start = self.line_starts[(number as usize).saturating_sub(1)];
        shorten(self.text[start..].lines().next().unwrap_or_default(), 160)
    }

    pub fn quote(&self, span: Span) -> String {
        shorten(&self.text[span.start..span.end], 60)
    }

    /// The mistake with its line and a caret under its place.
    pub fn explain(&self, mistake: Mistake) -> Error {
        let title = format!("line {}: {}", self.line_of(mistake.span), shorten(&mistake.message, 400));
        let mark = AnnotationKind::Primary.span(mistake.span.start..mistake.span.end).label(mistake.help);
        let report = Level::ERROR.no_name().primary_title(title).element(Snippet::source(&self.text).annotation(mark));
        Error::new(mistake.code, Renderer::plain().render(&[report]))
    }
}

fn shorten(text: &str, most: usize) -> String {
    let text = text.trim();
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}
