//! Checks the bodies of a module's helpers and `const`s. They are all inlined, so none may call
//! itself, however indirectly.

use std::collections::HashMap;

use tilewright_ir::limits::MAX_NESTING;

use super::items::Body;
use super::{Checker, Module, Role, Shared};
use crate::spans::{Tokens, name_of};
use crate::tree::Function;

impl Module<'_> {
    /// Checks every helper and `const`, in the order that calls name them by.
    pub fn check(&self, shared: &mut Shared) -> syn::Result<Vec<Function>> {
        let (mut functions, mut calls) = (Vec::new(), Vec::new());
        for helper in &self.helpers {
            let mut checker = Checker::new(self, None, helper.generics.clone(), shared);
            let mut params = Vec::new();
            for (pattern, ty) in &helper.params {
                params.push(checker.pattern(pattern, ty, Role::Fixed)?);
            }
            let body = match helper.body {
                Body::Block(block) => checker.block(block)?,
                Body::Value(value) => checker.expr(value)?,
            };
            let what = format!("the value of `{}`", helper.ident);
            checker.expect(body.last_part(), &helper.result, &what)?;
            calls.push(std::mem::take(&mut checker.calls));
            functions.push(checker.finish(name_of(helper.ident), params, body));
        }
        let mut graph = CallGraph { module: self, calls: &calls, heights: HashMap::new() };
        for index in 0..calls.len() {
            graph.height(&mut vec![index])?;
        }
        Ok(functions)
    }
}

struct CallGraph<'a> {
    module: &'a Module<'a>,
    calls: &'a [Vec<(usize, Tokens)>],
    heights: HashMap<usize, usize>,
}

impl CallGraph<'_> {
    /// The length of the longest chain of calls from the last helper on `path`.
    fn height(&mut self, path: &mut Vec<usize>) -> syn::Result<usize> {
        let caller = path[path.len() - 1];
        if let Some(&height) = self.heights.get(&caller) {
            return Ok(height);
        }
        let mut height = 1;
        for &(callee, at) in &self.calls[caller] {
            if let Some(start) = path.iter().position(|&earlier| earlier == callee) {
                let cycle = path[start..].iter().chain([&callee]);
                let names: Vec<_> =
                    cycle.map(|&i| self.module.helpers[i].ident.to_string()).collect();
                return Err(at.refuse(
                    format!("a kernel cannot use recursion: {}", names.join(" -> ")),
                    "helpers and `const`s are inlined; write a `for` loop",
                ));
            }
            if path.len() < MAX_NESTING {
                path.push(callee);
                height = height.max(1 + self.height(path)?);
                path.pop();
            }
            if path.len() >= MAX_NESTING || height > MAX_NESTING {
                let message = format!("helpers call one another more than {MAX_NESTING} deep");
                return Err(at.refuse(message, "merge some of them"));
            }
        }
        self.heights.insert(caller, height);
        Ok(height)
    }
}
