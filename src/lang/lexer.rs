//! Text to tokens.

use super::{Mistake, Span};
use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\u{a0}]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
pub enum Token {
    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*")]
    Name,
    #[regex(r"([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]+)?")]
    Number,
    #[regex(r"[-+*/^@~=<>!:;,'(){}\[\]]|<=|>=|==|!=|&&|\|\||\.\.")]
    Symbol,
    #[token("\n")]
    LineBreak,
    End,
}

/// The tokens of `text`, ending with [`Token::End`]. Line breaks inside round or square brackets are dropped.
pub fn tokens(text: &str) -> Result<Vec<(Token, Span)>, Mistake> {
    let (mut found, mut open) = (Vec::new(), Vec::new());
    for (token, range) in Token::lexer(text).spanned() {
        let span = Span { start: range.start, end: range.end };
        let token = token.map_err(|()| stray(text, range.start))?;
        match &text[range] {
            "(" | "[" => open.push(span),
            ")" | "]" => drop(open.pop()),
            "{" | "}" | ";" if !open.is_empty() => break,
            "\n" if !open.is_empty() => continue,
            _ => {}
        }
        found.push((token, span));
    }
    if let Some(span) = open.pop() {
        return Err(span.mistake(format!("this `{}` is never closed", &text[span.start..span.end])));
    }
    let end = text.trim_end().len();
    found.push((Token::End, Span { start: end, end }));
    Ok(found)
}

fn stray(text: &str, start: usize) -> Mistake {
    let character = text[start..].chars().next().unwrap_or_default();
    let mistake =
        Span { start, end: start + character.len_utf8() }.mistake(format!("unexpected character {character:?}"));
    match character {
        '−' | '–' => mistake.help("write a minus as `-`"),
        '×' | '·' => mistake.help("write a product with `*`"),
        '’' | '′' => mistake.help("write a derivative with `'`"),
        '%' => mistake.help("write a remainder as `mod(a, b)`; comments start with `#`"),
        '&' | '|' => mistake.help("write `&&` for and, and `||` for or"),
        '.' => mistake.help("write a digit after a decimal point, and `_` in a name"),
        _ => mistake,
    }
}

/// The text without its comments and layout, which is the same for two copies of one model.
pub fn essence(text: &str) -> String {
    let words = Token::lexer(text).spanned().map(|(_, range)| &text[range]).filter(|word| !matches!(*word, "\n" | ";"));
    words.collect::<Vec<_>>().join(" ")
}
