//! What the printer knows while it spells one function.

use std::collections::HashMap;
use std::sync::Arc;

use tilewright_gpu::ir::{Counter, Form, Function, Parameter, Type, Var};

use super::names::Names;
use super::prelude::Helpers;
use super::scalar::c_type;

pub struct Printer<'a> {
    pub function: &'a Function,
    pub helpers: &'a mut Helpers,
    pub parameters: HashMap<Parameter, String>,
    pub shared: Vec<String>,
    /// The arrays through which a member of a graph gets its parameters, and its block's indices.
    pub tables: [String; 2],
    names: Names,
    vars: HashMap<usize, String>,
    counters: HashMap<Arc<str>, String>,
}

impl<'a> Printer<'a> {
    /// Parameters are named first, so that they keep the user's names.
    pub fn new(function: &'a Function, helpers: &'a mut Helpers) -> Self {
        let mut names = Names::default();
        let parameters = function
            .parameters
            .iter()
            .map(|(&it, declared)| (it, names.fresh(&declared.name)))
            .collect();
        let shared = function.shared.iter().map(|buffer| names.fresh(&buffer.name)).collect();
        let tables = ["graph_values", "graph_indices"].map(|name| names.fresh(name));
        Self {
            function,
            helpers,
            parameters,
            shared,
            tables,
            names,
            vars: HashMap::new(),
            counters: HashMap::new(),
        }
    }

    pub fn var(&mut self, var: &Var) -> String {
        self.vars.entry(var.id).or_insert_with(|| self.names.fresh(&var.name)).clone()
    }

    pub fn counter(&mut self, counter: &Counter) -> String {
        self.counters
            .entry(counter.name.clone())
            .or_insert_with(|| self.names.fresh(&counter.name))
            .clone()
    }

    /// The C++ for `ty`; for a pointer, without any `const`.
    pub fn ty(&mut self, ty: Type) -> String {
        let element = c_type(ty.dtype, self.helpers);
        match ty.form {
            Form::Scalar => element,
            Form::Vector(width) => format!("{}<{element}, {width}>", self.helpers.name("Vector")),
            Form::Global | Form::Shared => format!("{element}*"),
            Form::TensorMap => self.helpers.name("TensorMap"),
            Form::Fragment(..) => unreachable!("NVIDIA's fragments are not opaque"),
        }
    }
}
