//! Writes the Rust that a `#[kernel]` item expands to.

use proc_macro2::{Literal, Span, TokenStream};
use quote::quote;
use syn::{Attribute, Ident};
use tilewright_ir::Expr;
use tilewright_syntax::{Parsed, ParsedKernel, ParsedModule};

use crate::compile::{Compiled, compile};
use crate::interface::{Interface, Param, generated};
use crate::surroundings::{self, tilewright};
use crate::written;

const ERRORS: &str = " # Errors\n\n If the arguments do not fit the kernel's signature, in which \
                      case no output is touched, or if the device fails.";

pub(crate) fn item(parsed: &Parsed) -> syn::Result<TokenStream> {
    match parsed {
        Parsed::Function(kernel) => Ok(Expansion::new(kernel)?.on_its_own()),
        Parsed::Module(module) => kernel_module(module),
    }
}

fn kernel_module(module: &ParsedModule) -> syn::Result<TokenStream> {
    let ParsedModule { attrs, vis, name, items, kernels } = module;
    let kernels = kernels.iter().map(|kernel| Ok(Expansion::new(kernel)?.among_helpers()));
    let kernels = kernels.collect::<syn::Result<Vec<_>>>()?;
    let docs = (!attrs.iter().any(is_doc)).then(|| quote!(#[doc = " Tile kernels."]));
    let (attrs, items, prelude) = (outer(attrs), items.iter().map(written::item), prelude());
    Ok(quote! {
        #docs
        #attrs
        #vis mod #name {
            #(#items)*
            #prelude
            #(#kernels)*
        }
    })
}

pub(crate) fn prelude() -> TokenStream {
    let tilewright = tilewright();
    quote! {
        #[allow(unused_imports)]
        use #tilewright::prelude::*;
    }
}

fn is_doc(attribute: &Attribute) -> bool {
    attribute.path().is_ident("doc")
}

/// `attributes`, with any inner ones made outer.
fn outer<'a>(attributes: impl IntoIterator<Item = &'a Attribute>) -> TokenStream {
    let attributes = attributes.into_iter().cloned();
    let attributes = attributes.map(|it| Attribute { style: syn::AttrStyle::Outer, ..it });
    quote!(#(#attributes)*)
}

/// The items of one kernel.
struct Expansion<'a> {
    kernel: &'a ParsedKernel,
    interface: Interface,
    compiled: Compiled,
}

impl<'a> Expansion<'a> {
    fn new(kernel: &'a ParsedKernel) -> syn::Result<Self> {
        let compiled =
            compile(&kernel.definition).map_err(|refusal| kernel.spans.error(&refusal))?;
        let interface = Interface::read(&kernel.function.sig).expect("the parser read it");
        Ok(Self { kernel, interface, compiled })
    }

    /// The body goes into the kernel's module, where it sees nothing but the prelude.
    fn on_its_own(&self) -> TokenStream {
        let (prelude, body, launch) = (prelude(), self.body(), self.launch());
        let module = self.module(&quote!(self), &quote!(#prelude #body));
        quote!(#launch #module)
    }

    /// The body stays beside the helpers.
    fn among_helpers(&self) -> TokenStream {
        let (conditions, body, launch) = (self.conditions(), self.body(), self.launch());
        let module = self.module(&quote!(super), &TokenStream::new());
        quote!(#launch #conditions #body #conditions #module)
    }

    fn conditions(&self) -> TokenStream {
        outer(self.kernel.function.attrs.iter().filter(|it| it.path().is_ident("cfg")))
    }

    fn body(&self) -> TokenStream {
        written::kernel(&self.kernel.function, &self.interface, &self.kernel.extents)
    }

    fn launch(&self) -> TokenStream {
        let (tilewright, function) = (tilewright(), &self.kernel.function);
        let (vis, name, generics) =
            (&function.vis, generated(&function.sig.ident), &self.interface.generics);
        let attrs = outer(function.attrs.iter().filter(|it| !written::is_lint_level(it)));
        let summary =
            (!function.attrs.iter().any(is_doc)).then(|| quote!(#[doc = " A tile kernel."]));
        let plans = self.compiled.plans.iter().map(|plan| format!("# {plan}").replace('\n', "\n "));
        let plans = plans.map(|plan| format!(" {plan}"));
        let params = self.params(|element, rank, mutable| match mutable {
            false => quote!(&(impl #tilewright::Input<#element, #rank> + ?::core::marker::Sized)),
            true => {
                quote!(&mut (impl #tilewright::Output<#element, #rank> + ?::core::marker::Sized))
            }
        });
        let (module, arguments) = (generated(&self.kernel.module), self.arguments());
        let (device, allowed) =
            (Ident::new("device", Span::mixed_site()), written::allowed_lints());
        quote! {
            #allowed
            #summary
            #attrs
            #[doc = ""]
            #[doc = #ERRORS]
            #[doc = ""]
            #(#[doc = #plans])*
            #vis fn #name #generics(
                #device: &(impl #tilewright::Device + ?::core::marker::Sized),
                #params
            ) -> ::core::result::Result<(), #tilewright::Error> {
                #module::__PROGRAM.launch(#device, #arguments)
            }
        }
    }

    /// The module, with `items` in it. `body_home` leads from there to the body.
    fn module(&self, body_home: &TokenStream, items: &TokenStream) -> TokenStream {
        let (tilewright, definition) = (tilewright(), &self.kernel.definition);
        let (vis, module) = (&self.kernel.function.vis, generated(&self.kernel.module));
        let docs = format!(" The reference, the plan and the source of `{}`.", definition.name);
        let (bytes, references) =
            (Literal::byte_string(&definition.to_bytes()), self.references(body_home));
        let precompiled = surroundings::precompiled(definition);
        let ((cpu_modules, on_cpu), allowed) = (self.cpu_code(), written::allowed_lints());
        quote! {
            #[doc = #docs]
            #allowed
            #vis mod #module {
                #items
                #references

                /// The schedule on `target`, in plain English.
                #[must_use]
                pub fn plan(target: #tilewright::Target) -> #tilewright::Plan {
                    __PROGRAM.plan(target)
                }

                /// The CUDA C++ that runs on `target`, for every variant.
                #[must_use]
                pub fn cuda_source(target: #tilewright::Target) -> ::std::string::String {
                    __PROGRAM.cuda_source(target)
                }

                /// The first GPU if it can run this kernel, through NVRTC or precompiled code, and
                /// otherwise the CPU.
                #[must_use]
                pub fn best_device() -> ::std::boxed::Box<dyn #tilewright::Device> {
                    __PROGRAM.best_device()
                }

                #cpu_modules

                pub(super) static __PROGRAM: #tilewright::__private::Program =
                    // SAFETY: the parser has proven this definition, and the code is for it.
                    unsafe { #tilewright::__private::Program::new(#bytes, #on_cpu, #precompiled) };
            }
        }
    }

    /// A module for each way to run on the CPU, and the table of them that a `Program` takes.
    fn cpu_code(&self) -> (TokenStream, TokenStream) {
        let tilewright = tilewright();
        let runtime = quote!(#tilewright::__private::cpu).to_string();
        let mut modules = TokenStream::new();
        let variants = self.compiled.on_cpu.iter().enumerate().map(|(variant, alternatives)| {
            let entries = alternatives.iter().enumerate().map(|(place, scheduled)| {
                let name = Ident::new(&format!("__cpu_{variant}_{place}"), Span::call_site());
                let items = tilewright_cpu::emit::rust(scheduled, &runtime);
                let items: TokenStream = items.parse().expect("the emitter writes Rust");
                modules.extend(quote!(mod #name { #items }));
                let guards = Literal::byte_string(&Expr::list_to_bytes(&scheduled.guards));
                quote!((#guards, #name::CODE))
            });
            let entries: Vec<TokenStream> = entries.collect();
            quote!(&[#(#entries),*])
        });
        let variants: Vec<TokenStream> = variants.collect();
        (modules, quote!(&[#(#variants),*]))
    }

    fn references(&self, body_home: &TokenStream) -> TokenStream {
        let (tilewright, Interface { types, generics, .. }) = (tilewright(), &self.interface);
        let params = self.params(|element, rank, mutable| {
            let mutable = mutable.then(|| quote!(mut));
            quote!(&#mutable #tilewright::ndarray::ArrayRef<#element, impl #tilewright::HasRank<#rank>>)
        });
        let names = self.interface.params.iter().map(|param| generated(&param.name));
        let tensors = self.each_param(|name, mutable| match mutable {
            None => quote!(#name),
            Some(false) => quote!(&#tilewright::Tensor::input(#name)),
            Some(true) => quote!(&mut #tilewright::Tensor::output(#name)),
        });
        let [sizes, run] = ["tile_sizes", "run"].map(|name| Ident::new(name, Span::mixed_site()));
        let (body, arguments) = (written::name(&self.kernel.function.sig.ident), self.arguments());
        let extents = 0..self.kernel.extents.len();
        let result = quote!(::core::result::Result<(), #tilewright::Error>);
        quote! {
            /// Runs the body as written, on this thread, in small tiles of odd sizes.
            ///
            #[doc = #ERRORS]
            // Being allowed to go unused also keeps the helpers that it calls from seeming so.
            #[allow(unused)]
            pub fn reference #generics(#params) -> #result {
                self::reference_with::<#(#types),*>(&[], #(#names),*)
            }

            /// As `reference`, with sizes for loops over `tiles`, such as `&[("m", 64), ("k", 16)]`.
            ///
            #[doc = #ERRORS]
            pub fn reference_with #generics(
                #sizes: &[(&::core::primitive::str, ::core::primitive::usize)],
                #params
            ) -> #result {
                let #run = __PROGRAM.reference(#sizes, #arguments)?;
                #body_home::#body::<#(#types),*>(#tensors #(#run.extent(#extents)),*);
                ::core::result::Result::Ok(())
            }
        }
    }

    /// The kernel's parameters. `tensor` gives a type from the element, the rank and whether it is
    /// `&mut`.
    fn params(&self, tensor: impl Fn(&TokenStream, Literal, bool) -> TokenStream) -> TokenStream {
        let params = self.interface.params.iter().map(|Param { name, element, tensor: ty }| {
            let ty = ty.as_ref().map_or(element.clone(), |ty| {
                tensor(element, Literal::usize_unsuffixed(ty.extents.len()), ty.mutable)
            });
            let name = generated(name);
            quote!(#name: #ty,)
        });
        params.collect()
    }

    /// An expression and a comma for each parameter, from its name and, if it is a tensor, whether
    /// that is `&mut`.
    fn each_param(&self, pass: impl Fn(Ident, Option<bool>) -> TokenStream) -> TokenStream {
        let passed = self.interface.params.iter().map(|param| {
            pass(generated(&param.name), param.tensor.as_ref().map(|tensor| tensor.mutable))
        });
        quote!(#(#passed,)*)
    }

    /// The generic types and the arguments, as a `Program` takes them.
    fn arguments(&self) -> TokenStream {
        let (tilewright, types) = (tilewright(), &self.interface.types);
        let arguments = self.each_param(|name, mutable| match mutable {
            None => quote!(#tilewright::__private::Argument::scalar(#name)),
            Some(false) => quote!(#tilewright::__private::Argument::input(#name)),
            Some(true) => quote!(#tilewright::__private::Argument::output(#name)),
        });
        quote!(&[#(#tilewright::__private::Program::dtype::<#types>()),*], &mut [#arguments])
    }
}
