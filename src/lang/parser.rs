//! Tokens to a syntax tree, by recursive descent and precedence climbing.

use super::ast::{
    Action, Annotation, Class, Declaration, Expression, Form, Name, Operator, Right, Statement, Syntax, Target,
};
use super::lexer::{Token, tokens};
use super::{Mistake, Source, Span};
use crate::error::{Error, suggestion};
use std::sync::Arc;

pub const MAX_TEXT_BYTES: usize = 4 << 20;
pub const MAX_NESTING: usize = 64;

const BLOCKS: [&str; 3] = ["initial", "transition", "observation"];
const KEYWORDS: [&str; 7] = ["let", "if", "else", "for", "substep", "ode", "factor"];

/// The binary operators but `^`, from the loosest to the tightest.
const LEVELS: [&[(&str, Operator)]; 5] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[
        ("<", Operator::Less),
        ("<=", Operator::AtMost),
        (">", Operator::Greater),
        (">=", Operator::AtLeast),
        ("==", Operator::Equal),
        ("!=", Operator::Unequal),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("@", Operator::MatrixProduct)],
];
const COMPARISONS: usize = 2;

type Parsed<T> = Result<T, Mistake>;

pub fn parse(source: &Source) -> Result<Syntax, Error> {
    let text = source.text();
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::limit(format!(
            "the model's text has {} bytes, and the limit is {MAX_TEXT_BYTES}; give large tables in `constants`",
            text.len()
        )));
    }
    tokens(text)
        .and_then(|tokens| Parser { text, tokens, next: 0, depth: 0 }.model())
        .map_err(|mistake| source.explain(mistake))
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token, Span)>,
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn token(&self) -> Token {
        self.tokens[self.next].0
    }

    fn span(&self) -> Span {
        self.tokens[self.next].1
    }

    fn peek(&self) -> &'a str {
        &self.text[self.span().start..self.span().end]
    }

    /// From `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next - 1].1)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.next += usize::from(found);
        found
    }

    fn skip_line_breaks(&mut self) {
        while self.eat("\n") {}
    }

    fn unexpected(&self, wanted: &str) -> Mistake {
        let found = match self.token() {
            Token::LineBreak => "the end of the line".to_owned(),
            Token::End => "the end of the model".to_owned(),
            _ => format!("`{}`", self.peek()),
        };
        let mistake = self.span().mistake(format!("expected {wanted}, but found {found}"));
        let around = |before: usize| self.text.get(self.span().start.wrapping_sub(before)..).unwrap_or_default();
        match self.peek() {
            "<" if around(0).starts_with("<-") => mistake.help("assign with `=`"),
            "*" if around(1).starts_with("**") => mistake.help("write a power with `^`"),
            "/" if around(0).starts_with("//") || around(1).starts_with("//") => {
                mistake.help("comments start with `#`")
            }
            "+" | "-" | "*" | "/" if around(0).get(1..2) == Some("=") => mistake.help("write `x = x + e` in full"),
            "+" | "-" | "*" | "/" => mistake.help("to go on in the next line, end this one with the operator"),
            "=" => mistake.help("compare with `==`"),
            _ => mistake,
        }
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn name(&mut self) -> Parsed<Name> {
        if self.token() != Token::Name || KEYWORDS.contains(&self.peek()) {
            return Err(self.unexpected("a name"));
        }
        let name = Name { text: self.peek().to_owned(), span: self.span() };
        self.next += 1;
        Ok(name)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(self.span().past_limit(format!("the nesting is deeper than the limit of {MAX_NESTING}")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Skips separators, and says whether anything comes before `end`.
    fn more_before(&mut self, end: &str) -> bool {
        while self.eat("\n") || self.eat(";") {}
        self.peek() != end && self.token() != Token::End
    }

    fn end_of_statement(&mut self) -> Parsed<()> {
        match self.peek() {
            "\n" | ";" | "}" | "" => Ok(()),
            _ => Err(self.unexpected("an operator, `;` or the end of the line")),
        }
    }

    fn model(mut self) -> Parsed<Syntax> {
        let (mut declarations, mut blocks) = (Vec::new(), [None, None, None]);
        while self.more_before("") {
            let (word, span) = (self.peek(), self.span());
            if let Some(class) = Class::ALL.into_iter().find(|class| self.eat(class.keyword())) {
                declarations.extend(self.declaration(class)?);
                self.end_of_statement()?;
            } else if let Some(index) = BLOCKS.iter().position(|block| self.eat(block)) {
                if blocks[index].replace(self.block()?).is_some() {
                    return Err(span.mistake(format!("there is a second `{word}` block")).help("join the two"));
                }
            } else {
                let words = Class::ALL.map(Class::keyword).into_iter().chain(BLOCKS);
                return Err(self.unexpected("a declaration or a block").help(suggestion(word, words)));
            }
        }
        let [initial, transition, observation] = blocks.map(Option::unwrap_or_default);
        Ok(Syntax { declarations, initial, transition, observation })
    }

    fn declaration(&mut self, class: Class) -> Parsed<Vec<Declaration>> {
        let mut names = vec![(self.name()?, self.indices()?)];
        while self.eat(",") {
            self.skip_line_breaks();
            names.push((self.name()?, self.indices()?));
        }
        let annotation = if self.eat(":") { Some(self.annotation(class)?) } else { None };
        let defined = match class {
            Class::Const => self.eat("="),
            Class::Param => self.eat("~"),
            Class::Output => self.expect("=").map(|()| true)?,
            _ => false,
        };
        if !defined && matches!(self.peek(), "=" | "~") {
            let help = match class {
                Class::State => "set it in `initial`",
                Class::Param => "give a value in the job, or write `const`; a prior follows `~`",
                Class::Obs => "give its law in `observation`",
                Class::Input => "its values come from the data",
                _ => "write `=`, or `param` for a value with a prior",
            };
            return Err(self
                .span()
                .mistake(format!("`{}` cannot be followed by `{}`", class.keyword(), self.peek()))
                .help(help));
        }
        let definition = if defined { Some(Arc::new(self.expression()?)) } else { None };
        let declare = |(name, sizes)| Declaration { class, name, sizes, annotation, definition: definition.clone() };
        Ok(names.into_iter().map(declare).collect())
    }

    fn annotation(&mut self, class: Class) -> Parsed<Annotation> {
        let allowed = Annotation::ALL.into_iter().filter(|&each| each != Annotation::Step || class == Class::Input);
        allowed.clone().find(|each| self.eat(each.keyword())).ok_or_else(|| {
            let wanted = format!("a type for `{}`", class.keyword());
            self.unexpected(&wanted).help(suggestion(self.peek(), allowed.map(Annotation::keyword)))
        })
    }

    fn block(&mut self) -> Parsed<Vec<Statement>> {
        self.skip_line_breaks();
        let opening = self.span();
        self.expect("{")?;
        let mut statements = Vec::new();
        while self.more_before("}") {
            let start = self.span();
            let (word, opens) = (self.peek(), self.text[start.end..].trim_start().starts_with('{'));
            if opens && BLOCKS.contains(&word) {
                break;
            }
            statements.push(Statement { action: self.nested(Self::action)?, span: self.since(start) });
            self.end_of_statement()?;
        }
        if self.eat("}") { Ok(statements) } else { Err(opening.mistake("this `{` is never closed")) }
    }

    fn action(&mut self) -> Parsed<Action> {
        if self.eat("let") {
            Ok(Action::Let(self.name()?, self.indices()?, self.right()?))
        } else if self.eat("factor") {
            Ok(Action::Factor(self.expression()?))
        } else if self.eat("if") {
            self.branches()
        } else if self.eat("for") {
            let name = self.name()?;
            self.expect("in")?;
            let first = self.expression()?;
            self.expect("..")?;
            Ok(Action::For(name, first, self.expression()?, self.block()?))
        } else if self.eat("substep") {
            Ok(Action::Substep(self.bracketed()?, self.block()?))
        } else if self.eat("ode") {
            Ok(Action::Ode(self.bracketed()?, self.block()?))
        } else if self.token() == Token::Name {
            self.assignment()
        } else {
            Err(self.unexpected("a statement"))
        }
    }

    fn assignment(&mut self) -> Parsed<Action> {
        let name = self.name()?;
        if matches!(self.token(), Token::Name) || self.peek() == "(" {
            let declares = Class::ALL.iter().any(|class| class.keyword() == name.text);
            let help =
                if declares { "declare it outside the blocks".to_owned() } else { suggestion(&name.text, KEYWORDS) };
            return Err(name.span.mistake(format!("`{}` does not start a statement", name.text)).help(help));
        }
        let primed = self.eat("'");
        let target = Target { indices: self.indices()?, span: self.since(name.span), name };
        if primed || self.eat("'") {
            self.expect("=")?;
            return Ok(Action::Derivative(target, self.expression()?));
        }
        Ok(Action::Assign(target, self.right()?))
    }

    fn branches(&mut self) -> Parsed<Action> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.expression()?, self.block()?));
            let after_block = self.next;
            self.skip_line_breaks();
            if !self.eat("else") {
                self.next = after_block;
                return Ok(Action::If(branches, Vec::new()));
            }
            if !self.eat("if") {
                return Ok(Action::If(branches, self.block()?));
            }
        }
    }

    fn right(&mut self) -> Parsed<Right> {
        if self.eat("=") {
            Ok(Right::Value(self.expression()?))
        } else if self.eat("~") {
            Ok(Right::Law(self.expression()?))
        } else {
            Err(self.unexpected("`=` or `~`"))
        }
    }

    /// `[i, j]` or `[i][j]`, or nothing.
    fn indices(&mut self) -> Parsed<Vec<Expression>> {
        let mut indices = Vec::new();
        while self.eat("[") {
            if self.peek() == "]" {
                return Err(self.unexpected("an index or a size"));
            }
            indices.extend(self.list("]")?);
        }
        Ok(indices)
    }

    fn list(&mut self, closing: &str) -> Parsed<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.eat(closing) {
            items.push(self.expression()?);
            if self.peek() == "=" {
                return Err(self
                    .span()
                    .mistake("arguments have no names")
                    .help("give them in order; compare with `==`"));
            }
            if self.peek() != closing && !self.eat(",") {
                return Err(self.unexpected(&format!("an operator, `,` or `{closing}`")));
            }
        }
        Ok(items)
    }

    fn bracketed(&mut self) -> Parsed<Expression> {
        let start = self.span();
        self.expect("(")?;
        let inner = self.expression()?;
        self.expect(")")?;
        Ok(Expression { span: self.since(start), ..inner })
    }

    fn expression(&mut self) -> Parsed<Expression> {
        self.nested(|parser| parser.chain(0))
    }

    fn chain(&mut self, level: usize) -> Parsed<Expression> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let (first, mut rest) = (self.chain(level + 1)?, Vec::new());
        while let Some(&(_, operator)) = operators.iter().find(|(text, _)| self.peek() == *text) {
            if level == COMPARISONS && !rest.is_empty() {
                return Err(self.span().mistake("comparisons cannot be chained").help("write `a < b && b < c`"));
            }
            self.next += 1;
            rest.push((operator, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            Expression { span: self.since(first.span), form: Form::Chain(first.into(), rest) }
        })
    }

    fn unary(&mut self) -> Parsed<Expression> {
        self.skip_line_breaks();
        let start = self.span();
        let form = if self.eat("-") {
            Form::Negate(self.nested(Self::unary)?.into())
        } else if self.eat("!") {
            Form::Not(self.nested(Self::unary)?.into())
        } else if self.eat("+") {
            self.nested(Self::unary)?.form
        } else {
            let (atom, indices) = (self.atom()?, self.indices()?);
            let base = match indices.is_empty() {
                true => atom,
                false => Expression { form: Form::Index(atom.into(), indices), span: self.since(start) },
            };
            if !self.eat("^") {
                return Ok(base);
            }
            Form::Chain(base.into(), vec![(Operator::Power, self.nested(Self::unary)?)])
        };
        Ok(Expression { form, span: self.since(start) })
    }

    fn atom(&mut self) -> Parsed<Expression> {
        let start = self.span();
        let form = match self.token() {
            Token::Number => self.number()?,
            Token::Name if !KEYWORDS.contains(&self.peek()) => {
                let name = self.name()?;
                if self.eat("(") { Form::Call(name, self.list(")")?) } else { Form::Name(name.text) }
            }
            _ if self.peek() == "(" => return self.bracketed(),
            _ if self.eat("[") => Form::Array(self.list("]")?),
            _ => return Err(self.unexpected("a value")),
        };
        Ok(Expression { form, span: self.since(start) })
    }

    /// A whole number with no decimal point is an int if it fits one: `1e6` is, and `1.0` is not.
    fn number(&mut self) -> Parsed<Form> {
        let text = self.peek();
        let value = text.parse::<f64>().ok().filter(|value| value.is_finite());
        let value = value.ok_or_else(|| self.span().mistake("this number is too large"))?;
        self.next += 1;
        Ok(if !text.contains('.') && f64::from(value as i32) == value {
            Form::Int(value as i32)
        } else {
            Form::Real(value)
        })
    }
}
