//! Checks blocks, `if`, and the two kinds of loop.

use syn::{Item, Pat, Stmt};
use tilewright_ir::limits::MAX_GRID_RANK;

use super::{Checker, Role, unbracketed, unsupported};
use crate::constants::Constant;
use crate::spans::{Tokens, refuse};
use crate::tree::{BlocksLoop, Branch, Expr, ExprKind, ForLoop, Pattern, Range};
use crate::types::{BOOL, Elem, Ty};

const ONE_BLOCKS_LOOP: &str = "a kernel's body is immutable `let`s and then one loop such as \
                               `for m in blocks(tiles(M)) { .. }`, which holds all the work";

impl Checker<'_> {
    /// Immutable `let`s, and then the `blocks` loop.
    pub(super) fn kernel_body(&mut self, function: &syn::ItemFn) -> syn::Result<Expr> {
        let statements = &function.block.stmts;
        let found = statements.iter().enumerate().find_map(|(index, statement)| {
            let Stmt::Expr(expr, _) = statement else { return None };
            let syn::Expr::ForLoop(looped) = unbracketed(expr) else { return None };
            Some((index, looped, self.prelude_call(&looped.expr, "blocks")?))
        });
        let (before, after) = statements.split_at(found.map_or(statements.len(), |found| found.0));
        self.import(statements);
        let mut parts = Vec::new();
        for statement in before {
            refuse_before_blocks(statement)?;
            parts.extend(self.statement(statement)?);
        }
        let name = Tokens::from(function.sig.ident.span());
        let Some((_, looped, call)) = found else {
            return Err(name.refuse("this kernel has no `blocks` loop", ONE_BLOCKS_LOOP));
        };
        parts.push(self.blocks_loop(looped, call)?);
        if let Some(extra) = after.get(1) {
            let help = "move it into the loop, or into a kernel of its own";
            return Err(head_of(extra).refuse("nothing may follow the `blocks` loop", help));
        }
        Ok(self.node(ExprKind::Block(parts), Ty::UNIT, name))
    }

    /// `expr`, if it calls the prelude's function `name`.
    fn prelude_call<'e>(&self, expr: &'e syn::Expr, name: &str) -> Option<&'e syn::ExprCall> {
        let syn::Expr::Call(call) = unbracketed(expr) else { return None };
        let syn::Expr::Path(path) = unbracketed(&call.func) else { return None };
        (self.prelude_name(&path.path)? == name).then_some(call)
    }

    fn blocks_loop(
        &mut self,
        looped: &syn::ExprForLoop,
        call: &syn::ExprCall,
    ) -> syn::Result<Expr> {
        let at = loop_head(looped)?;
        let usage = "write `blocks(tiles(M))`, or a tuple: `blocks((0..B, tiles(M)))`";
        let (written, tupled) = match call.args.first().map(unbracketed) {
            Some(syn::Expr::Tuple(tuple)) => (tuple.elems.iter().collect(), true),
            single => (Vec::from_iter(single), false),
        };
        if call.args.len() != 1 {
            return Err(refuse(call, "`blocks` takes one argument", usage));
        }
        if written.len() > MAX_GRID_RANK {
            let count = written.len();
            let message = format!("`blocks` takes at most {MAX_GRID_RANK} ranges, not {count}");
            return Err(refuse(call, message, "loop over the rest in sequence, inside it"));
        }
        let (mut ranges, mut types) = (Vec::new(), Vec::new());
        for expr in written {
            let (range, ty) = self.range(expr)?;
            refuse_inclusive(&range, "blocks")?;
            self.indices.extend(ty.elem());
            ranges.push(range);
            types.push(ty);
        }
        let ty = if tupled { Ty::Tuple(types) } else { types.remove(0) };
        let (pattern, body) = self.loop_body(looped, &ty)?;
        let blocks = BlocksLoop { pattern, ranges, tupled, body };
        Ok(self.node(ExprKind::Blocks(Box::new(blocks)), Ty::UNIT, at))
    }

    pub(super) fn for_loop(&mut self, looped: &syn::ExprForLoop) -> syn::Result<Expr> {
        let at = loop_head(looped)?;
        let (range, ty) = self.range(&looped.expr)?;
        let ((pattern, body), assigned) =
            self.tracking_assignments(|checker| checker.loop_body(looped, &ty))?;
        let looped = ForLoop { pattern, range, body, assigned };
        Ok(self.node(ExprKind::For(Box::new(looped)), Ty::UNIT, at))
    }

    fn loop_body(&mut self, looped: &syn::ExprForLoop, ty: &Ty) -> syn::Result<(Pattern, Expr)> {
        self.scoped(|checker| {
            let pattern = checker.pattern(&looped.pat, ty, Role::LoopVariable)?;
            let body = checker.block(&looped.body)?;
            checker.expect(body.last_part(), &Ty::UNIT, "the value of a loop's body")?;
            Ok((pattern, body))
        })
    }

    /// What a loop runs over, with the type of its variable.
    fn range(&mut self, expr: &syn::Expr) -> syn::Result<(Range, Ty)> {
        let at = Tokens::of_expr(expr);
        if let Some(call) = self.prelude_call(expr, "tiles") {
            let (Some(extent), 1) = (call.args.first(), call.args.len()) else {
                let usage = "write `tiles(K)` or `tiles(lo..hi)`; the size goes in the schedule, \
                             as `tile(k = 32)`";
                return Err(at.refuse("`tiles` takes one argument", usage));
            };
            return Ok((self.tiles(extent, at)?, Ty::Axis));
        }
        if self.prelude_call(expr, "blocks").is_some() {
            let help = "add these ranges to the outermost loop's tuple, or loop over `tiles(..)`";
            return Err(at.refuse("a kernel has exactly one `blocks` loop, outermost", help));
        }
        match unbracketed(expr) {
            syn::Expr::Range(range) => {
                self.bounds(range, at).map(|(range, elem)| (range, Ty::Scalar(elem)))
            }
            other => Err(unsupported::iterator(other)),
        }
    }

    fn tiles(&mut self, extent: &syn::Expr, at: Tokens) -> syn::Result<Range> {
        let range = match unbracketed(extent) {
            syn::Expr::Range(range) => self.bounds(range, at)?.0,
            _ => {
                let hi = self.expr(extent)?;
                let elem = self.length(&hi, "`tiles`")?;
                let lo = self.constant(Constant::Int(0), elem, at);
                Range { lo, hi, inclusive: false, tiled: true, site: self.site(at) }
            }
        };
        refuse_inclusive(&range, "tiles")?;
        self.indices.extend(range.hi.ty.elem());
        Ok(Range { tiled: true, ..range })
    }

    fn bounds(&mut self, range: &syn::ExprRange, at: Tokens) -> syn::Result<(Range, Elem)> {
        let (Some(lo), Some(hi)) = (&range.start, &range.end) else {
            return Err(refuse(range, "a loop needs both bounds", "write `lo..hi`"));
        };
        let (lo, hi) = (self.expr(lo)?, self.expr(hi)?);
        let elem = self.length(&lo, "a range")?;
        self.length(&hi, "a range")?;
        self.expect(&hi, &lo.ty, "the end of this range, like its start,")?;
        let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
        Ok((Range { lo, hi, inclusive, tiled: false, site: self.site(at) }, elem))
    }

    pub(super) fn block(&mut self, block: &syn::Block) -> syn::Result<Expr> {
        let at = Tokens::from(block.brace_token.span.join());
        let mut parts = Vec::new();
        self.scoped(|checker| {
            checker.import(&block.stmts);
            for statement in &block.stmts {
                parts.extend(checker.statement(statement)?);
            }
            Ok(())
        })?;
        let has_value = match block.stmts.last() {
            Some(Stmt::Expr(_, semicolon)) => semicolon.is_none(),
            Some(Stmt::Macro(call)) => call.semi_token.is_none(),
            _ => false,
        };
        if !has_value {
            parts.push(self.unit(at));
        }
        let ty = parts.last().map_or(Ty::UNIT, |last| last.ty.clone());
        Ok(self.node(ExprKind::Block(parts), ty, at))
    }

    /// A `use` holds in its whole block.
    fn import(&mut self, statements: &[Stmt]) {
        for statement in statements {
            if let Stmt::Item(Item::Use(import)) = statement {
                self.imports.add(&import.tree);
            }
        }
    }

    fn statement(&mut self, statement: &Stmt) -> syn::Result<Option<Expr>> {
        match statement {
            Stmt::Local(local) => self.let_statement(local).map(Some),
            // A stray `;`.
            Stmt::Expr(syn::Expr::Verbatim(tokens), _) if tokens.is_empty() => Ok(None),
            Stmt::Expr(expr, _) => self.expr(expr).map(Some),
            Stmt::Macro(call) => self.macro_call(&call.mac).map(Some),
            Stmt::Item(Item::Const(constant)) => self.local_const(constant).map(Some),
            Stmt::Item(Item::Use(_)) => Ok(None),
            Stmt::Item(item) => Err(unsupported::item(item)),
        }
    }

    pub(super) fn branch(&mut self, branch: &syn::ExprIf) -> syn::Result<Expr> {
        let at = Tokens { first: branch.if_token.span, ..Tokens::of_expr(&branch.cond) };
        let condition = self.condition(&branch.cond, "`if`")?;
        let ((then, otherwise), assigned) = self.tracking_assignments(|checker| {
            let then = checker.block(&branch.then_branch)?;
            let Some((_, otherwise)) = &branch.else_branch else {
                if then.ty != Ty::UNIT {
                    return Err(at.refuse("this `if` gives a value but has no `else`", "add one"));
                }
                return Ok((then, checker.unit(at)));
            };
            let otherwise = checker.expr(otherwise)?;
            checker.expect(otherwise.last_part(), &then.ty, "this arm, like the first,")?;
            Ok((then, otherwise))
        })?;
        let ty = then.ty.clone();
        let branch = Branch { condition, then, otherwise, assigned };
        Ok(self.node(ExprKind::If(Box::new(branch)), ty, at))
    }

    /// `left && right` or `left || right`, as the `if` that it stands for.
    pub(super) fn short_circuit(
        &mut self,
        binary: &syn::ExprBinary,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let is_and = matches!(binary.op, syn::BinOp::And(_));
        let symbol = if is_and { "`&&`" } else { "`||`" };
        let condition = self.condition(&binary.left, symbol)?;
        let (right, assigned) =
            self.tracking_assignments(|checker| checker.condition(&binary.right, symbol))?;
        let decided = self.constant(Constant::Bool(!is_and), BOOL, at);
        let (then, otherwise) = if is_and { (right, decided) } else { (decided, right) };
        let branch = Branch { condition, then, otherwise, assigned };
        Ok(self.node(ExprKind::If(Box::new(branch)), Ty::Scalar(BOOL), at))
    }

    fn condition(&mut self, expr: &syn::Expr, construct: &str) -> syn::Result<Expr> {
        let condition = self.expr(expr)?;
        if let Ty::Tile(_) = condition.ty {
            let shown = self.types.show(&condition.ty);
            return Err(condition.site.whole.refuse(
                format!("{construct} needs a scalar `bool`, but this is `{shown}`"),
                "choose by element with `mask.select(a, b)`, and combine masks with `&` and `|`; \
                 `.scalar()` gives the value of a tile with no axes",
            ));
        }
        self.expect(&condition, &Ty::Scalar(BOOL), "a condition")?;
        Ok(condition)
    }
}

fn refuse_inclusive(range: &Range, function: &str) -> syn::Result<()> {
    if !range.inclusive {
        return Ok(());
    }
    Err(range.site.whole.refuse(format!("`{function}` cannot take `..=`"), "write `lo..hi + 1`"))
}

/// From `for` to the end of the range.
fn loop_head(looped: &syn::ExprForLoop) -> syn::Result<Tokens> {
    match &looped.label {
        Some(label) => Err(refuse(label, "a kernel's loops have no labels", "remove it")),
        None => Ok(Tokens { first: looped.for_token.span, ..Tokens::of_expr(&looped.expr) }),
    }
}

/// A statement's tokens, without a loop's body.
fn head_of(statement: &Stmt) -> Tokens {
    match statement {
        Stmt::Expr(syn::Expr::ForLoop(looped), _) => {
            loop_head(looped).unwrap_or_else(|_| looped.for_token.span.into())
        }
        Stmt::Expr(syn::Expr::If(branch), _) => branch.if_token.span.into(),
        other => Tokens::of(other),
    }
}

fn refuse_before_blocks(statement: &Stmt) -> syn::Result<()> {
    match statement {
        Stmt::Local(local) => match mut_keyword(&local.pat) {
            Some(keyword) => Err(refuse(
                keyword,
                "a `let` before the `blocks` loop cannot be `mut`: the blocks run in parallel",
                "declare it inside the loop; to combine results across blocks, use `scatter_add`",
            )),
            None => Ok(()),
        },
        Stmt::Item(_) => Ok(()),
        other => Err(head_of(other).refuse("this lies outside a `blocks` loop", ONE_BLOCKS_LOOP)),
    }
}

fn mut_keyword(pattern: &Pat) -> Option<&syn::token::Mut> {
    match pattern {
        Pat::Ident(ident) => ident.mutability.as_ref(),
        Pat::Paren(syn::PatParen { pat, .. }) | Pat::Type(syn::PatType { pat, .. }) => {
            mut_keyword(pat)
        }
        Pat::Tuple(tuple) => tuple.elems.iter().find_map(mut_keyword),
        _ => None,
    }
}
