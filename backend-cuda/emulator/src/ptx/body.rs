//! Parses the body of a function: scopes, labels, instructions and their operands.

use std::collections::HashMap;

use super::ast::{Function, Operand, Origin, Position, Scope, Statement};
use super::lexer::Token;
use super::parser::{Parsed, Parser, declare, integer_value};

/// Bounds the recursion on brackets.
const MAX_NESTING: u32 = 32;

/// The operators of constant expressions, loosest first. `<` and `>` stand for the shifts.
const PRECEDENCE: [&str; 6] = ["|", "^", "&", "<>", "+-", "*/"];

impl<'a> Parser<'a> {
    pub(super) fn body(&mut self, function: &mut Function<'a>) -> Parsed<()> {
        self.expect('{')?;
        let (mut scope, mut origin, mut used_bytes) = (0, None, None);
        let mut outermost = HashMap::new();
        loop {
            match self.peek() {
                Token::Punct('{') => {
                    self.advance();
                    function.scopes.push(Scope { parent: Some(scope), ..Scope::default() });
                    scope = function.scopes.len() - 1;
                }
                Token::Punct('}') => {
                    self.advance();
                    match function.scopes[scope].parent {
                        Some(parent) => scope = parent,
                        None => return Ok(()),
                    }
                }
                Token::Punct(';') => self.advance(),
                Token::Directive("loc") => origin = self.origin(&mut outermost)?.or(origin),
                Token::Directive("pragma") => used_bytes = self.pragma()?.or(used_bytes),
                Token::Directive("file") => {
                    self.advance();
                    self.file()?;
                }
                Token::Directive(_) => {
                    for variable in self.declaration(false)? {
                        declare(&mut function.scopes[scope], variable)?;
                    }
                }
                Token::Word(_) | Token::Punct('@') => {
                    self.statement(function, scope, origin, used_bytes.take().unwrap_or(u32::MAX))?
                }
                _ => return self.expected("an instruction or `}`"),
            }
        }
    }

    /// A `.pragma`. Only `used_bytes_mask` matters, and gives its mask for the load that follows.
    fn pragma(&mut self) -> Parsed<Option<u32>> {
        self.advance();
        let mask = match self.peek() {
            Token::Text(text) => text.strip_prefix("used_bytes_mask").map(str::trim),
            _ => None,
        };
        let mask = match mask.map(|text| u32::try_from(integer_value(text)?).ok()) {
            Some(None) => return self.fail("`used_bytes_mask` needs a mask of 32 bits"),
            mask => mask.flatten(),
        };
        self.skip_past(';').map(|()| mask)
    }

    /// A `.loc`. Line 0 marks code that belongs to no line, and gives `None`.
    fn origin(&mut self, outermost: &mut HashMap<Position, Position>) -> Parsed<Option<Origin>> {
        self.advance();
        let position = self.position()?;
        let mut inlined_at = None;
        while self.eat(',') {
            if self.word()? == "inlined_at" {
                let caller = self.position()?;
                inlined_at = Some(*outermost.get(&caller).unwrap_or(&caller));
            } else {
                self.operand(0)?;
            }
        }
        outermost.insert(position, inlined_at.unwrap_or(position));
        Ok((position[1] != 0).then_some(Origin { position, inlined_at }))
    }

    fn position(&mut self) -> Parsed<Position> {
        Ok([self.integer()?, self.integer()?, self.integer()?])
    }

    fn statement(
        &mut self,
        function: &mut Function<'a>,
        scope: usize,
        origin: Option<Origin>,
        used_bytes: u32,
    ) -> Parsed<()> {
        let line = self.line();
        let mut guard = None;
        if self.eat('@') {
            let wanted = !self.eat('!');
            guard = Some((self.word()?, wanted));
        }
        let opcode = self.word()?;
        if guard.is_none() && self.peek() == Token::Punct(':') {
            return self.label(opcode, function.body.len(), &mut function.scopes[scope]);
        }
        let mut operands = Vec::new();
        if self.peek() != Token::Punct(';') {
            operands = self.separated(|parser| parser.operand(0))?;
        }
        self.expect(';')?;
        function.body.push(Statement { line, scope, origin, guard, used_bytes, opcode, operands });
        Ok(())
    }

    fn label(&mut self, name: &'a str, index: usize, scope: &mut Scope<'a>) -> Parsed<()> {
        if scope.labels.insert(name, index).is_some() {
            return self.fail(format!("the label `{name}` is defined twice"));
        }
        self.advance();
        if self.accept(Token::Directive("branchtargets")) {
            scope.branch_tables.insert(name, self.separated(Self::word)?);
        } else if matches!(self.peek(), Token::Directive("callprototype" | "calltargets")) {
            // An indirect call is checked against the function that it reaches.
            self.skip_past(';')?;
        }
        Ok(())
    }

    pub(super) fn operand(&mut self, depth: u32) -> Parsed<Operand<'a>> {
        if self.eat('{') {
            return Ok(Operand::Vector(self.bracketed('}', depth)?));
        }
        if self.eat('[') {
            return Ok(Operand::Address(self.bracketed(']', depth)?));
        }
        if self.eat('!') {
            return Ok(Operand::Not(self.word()?));
        }
        let name = match self.peek() {
            Token::Word(name) if name != "WARP_SZ" => self.word()?,
            _ => return self.expression(0, depth),
        };
        if self.eat('|') {
            return Ok(Operand::Pair(name, self.word()?));
        }
        if name == "generic" && self.eat('(') {
            let name = self.word()?;
            self.expect(')')?;
            return Ok(Operand::Generic(name, self.offset(depth)?));
        }
        Ok(Operand::Name(name, self.offset(depth)?))
    }

    fn bracketed(&mut self, close: char, depth: u32) -> Parsed<Vec<Operand<'a>>> {
        if depth >= MAX_NESTING {
            return self.fail("brackets are nested too deeply");
        }
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.separated(|parser| parser.operand(depth + 1))?;
        self.expect(close)?;
        Ok(items)
    }

    fn offset(&mut self, depth: u32) -> Parsed<i64> {
        if !self.eat('+') && self.peek() != Token::Punct('-') {
            return Ok(0);
        }
        match self.expression(0, depth)? {
            Operand::Int(offset) => Ok(offset),
            _ => self.fail("an offset must be an integer"),
        }
    }

    fn expression(&mut self, level: usize, depth: u32) -> Parsed<Operand<'a>> {
        let Some(operators) = PRECEDENCE.get(level) else {
            return self.term(depth);
        };
        let mut left = self.expression(level + 1, depth)?;
        while let Token::Punct(operator) = self.peek()
            && operators.contains(operator)
        {
            self.advance();
            if matches!(operator, '<' | '>') {
                self.expect(operator)?;
            }
            let right = self.expression(level + 1, depth)?;
            match (left.integer(), right.integer()) {
                (Some(a), Some(b)) if operator != '/' || b != 0 => {
                    left = Operand::Int(apply(operator, a, b));
                }
                _ => return self.fail("this is not a valid integer expression"),
            }
        }
        Ok(left)
    }

    fn term(&mut self, depth: u32) -> Parsed<Operand<'a>> {
        let token = self.peek();
        match token {
            Token::Punct('(') => {
                self.advance();
                Ok(Operand::List(self.bracketed(')', depth)?))
            }
            Token::Punct(sign @ ('-' | '~')) if depth < MAX_NESTING => {
                self.advance();
                let inner = self.term(depth + 1)?;
                match (sign, inner.integer(), inner) {
                    ('-', Some(value), _) => Ok(Operand::Int(value.wrapping_neg())),
                    (_, Some(value), _) => Ok(Operand::Int(!value)),
                    ('-', _, Operand::F32(value)) => Ok(Operand::F32(-value)),
                    ('-', _, Operand::F64(value)) => Ok(Operand::F64(-value)),
                    _ => self.fail(format!("`{sign}` needs a number")),
                }
            }
            Token::Word("WARP_SZ") => {
                self.advance();
                Ok(Operand::Int(32))
            }
            Token::Number(text) => {
                let Some(number) = number(text) else {
                    return self.fail(format!("`{text}` is not a number"));
                };
                self.advance();
                Ok(number)
            }
            _ => self.expected("an operand"),
        }
    }
}

impl Operand<'_> {
    /// The value of an integer, in parentheses or not.
    pub(crate) fn integer(&self) -> Option<i64> {
        match self {
            Operand::Int(value) => Some(*value),
            Operand::List(items) if items.len() == 1 => items[0].integer(),
            _ => None,
        }
    }
}

fn apply(operator: char, a: i64, b: i64) -> i64 {
    match operator {
        '|' => a | b,
        '^' => a ^ b,
        '&' => a & b,
        '<' => a.wrapping_shl(b as u32),
        '>' => a.wrapping_shr(b as u32),
        '+' => a.wrapping_add(b),
        '-' => a.wrapping_sub(b),
        '*' => a.wrapping_mul(b),
        _ => a.wrapping_div(b),
    }
}

fn number(text: &str) -> Option<Operand<'static>> {
    let hex = || u64::from_str_radix(&text[2..], 16).ok();
    Some(match (text.as_bytes(), text.len()) {
        ([b'0', b'f' | b'F', ..], 10) => Operand::F32(f32::from_bits(hex()? as u32)),
        ([b'0', b'd' | b'D', ..], 18) => Operand::F64(f64::from_bits(hex()?)),
        _ => match integer_value(text) {
            Some(value) => Operand::Int(value as i64),
            None if text.contains(['.', 'e', 'E']) => Operand::F64(text.parse().ok()?),
            None => return None,
        },
    })
}
