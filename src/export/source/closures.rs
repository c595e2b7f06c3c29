//! The operators that become functions: transforms, `adjoint` rules and checks of annotations.

use rustc_hash::FxHashMap;

use super::code::{
    Block, Expr, Function, Head, Kind, Parameter, Standing, Stmt, Var, rename, walk,
};
use super::read::{Reader, subnet, text, texts};
use crate::net::proto::OperatorDef;
use crate::net::signature::Annotation;

impl<'n> Reader<'n> {
    pub(super) fn transform(&mut self, op: &'n OperatorDef, block: &mut Block) -> Option<()> {
        let (params, result, kind) = (texts(op, "params")?, text(op, "result")?, op.r#type());
        let count = params.len();
        let fits = match kind {
            "Vmap" => op.input.len() == count + 2 && op.output.len() == 1,
            "Recompute" | "Implicit" => op.input.len() == count && op.output.len() == 1,
            "Jvp" | "Jacobian" => op.input.len() >= count && op.output.len() == 2,
            _ => op.input.len() >= count && op.output.len() == count + 1,
        };
        let (mut inputs, outputs) = fits.then(|| (self.inputs(op), self.outputs(op)))?;
        let function = self.variables.add(self.callee(op), Standing::Named, self.scope);
        let (params, body) = self.function(op, &params, result);
        block.push(Stmt {
            blocks: vec![body],
            ..Stmt::new(Kind::Def, [vec![function], params].concat(), Vec::new())
        });

        let transformed =
            |name: &str, options, inputs| {
                Expr::Predefined(name.into())
                    .called(vec![Expr::Var(function)], options, false)
                    .called(inputs, Vec::new(), true)
            };
        if kind == "Vmap" {
            let options =
                ["in_axes", "out_axes"].map(String::from).into_iter().zip(inputs.split_off(count));
            block.push(Stmt::assign(outputs[0], transformed("vmap", options.collect(), inputs)));
            return Some(());
        }
        if kind == "Recompute" {
            block.push(Stmt::assign(outputs[0], transformed("checkpoint", Vec::new(), inputs)));
            return Some(());
        }
        if kind == "Implicit" {
            // The root has been found, so the solver only has to give it.
            let solver = self.variables.add("solver", Standing::Named, self.scope);
            block.push(Stmt {
                blocks: vec![vec![Stmt::new(Kind::Return, Vec::new(), inputs)]],
                ..Stmt::new(Kind::Def, vec![solver], Vec::new())
            });
            let functions = vec![Expr::Var(solver), Expr::Var(function)];
            let root = Expr::Predefined("implicit".into()).called(functions, Vec::new(), false);
            block.push(Stmt::assign(outputs[0], root.called(Vec::new(), Vec::new(), true)));
            return Some(());
        }
        let flag = |name| op.argument(name).is_some_and(|argument| argument.i() != 0);
        let has_aux = flag("has_aux");
        let all = || Expr::Node(Head::Tuple, (0..count as i64).map(Expr::int).collect());
        let options = [
            (count != 1 || flag("tuple")).then(|| ("argnums".into(), all())),
            has_aux.then(|| ("has_aux".into(), Expr::bool(true))),
        ];
        let call = |name| transformed(name, options.into_iter().flatten().collect(), inputs);
        let (gradients, aux) = (self.temporary(), self.temporary());
        let name = match kind {
            "Vjp" => "vjp",
            "Jvp" => "jvp",
            "Jacobian" if flag("forward") => "jacfwd",
            "Jacobian" if flag("reverse") => "jacrev",
            "Jacobian" => "jacobian",
            _ => "grad",
        };
        if kind == "Grad" && self.read.contains(op.output[0].as_str()) {
            block.push(Stmt::new(
                Kind::Unpack,
                vec![outputs[0], gradients],
                vec![call("value_and_grad")],
            ));
        } else if has_aux {
            // Of the result, these give only the second item.
            block.push(Stmt::new(Kind::Unpack, vec![gradients, aux], vec![call(name)]));
            block.push(Stmt::assign(
                outputs[0],
                Expr::Node(Head::Tuple, vec![Expr::NONE, Expr::Var(aux)]),
            ));
        } else {
            block.push(Stmt::assign(gradients, call(name)));
        }
        let kind = if outputs.len() == 2 { Kind::Assign } else { Kind::Unpack };
        block.push(Stmt::new(kind, outputs[1..].to_vec(), vec![Expr::Var(gradients)]));
        Some(())
    }

    /// The name of the function that an operator's `body` was made of.
    fn callee(&self, op: &'n OperatorDef) -> &'n str {
        let own = self.net.origin(op).and_then(|origin| origin.call);
        let inside = subnet(op, "body")
            .into_iter()
            .flat_map(|body| &body.op)
            .filter_map(|op| self.net.origin(op));
        let mut calls = inside.flat_map(|origin| self.net.sources().callers(origin));
        let call = calls.find(|call| call.site.call == own && call.callee != "lambda");
        call.map_or("f", |call| &call.callee)
    }

    /// Runs `read` with variables of a new function.
    fn in_function<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.last_scope += 1;
        let outer = std::mem::replace(&mut self.scope, self.last_scope);
        let made = read(self);
        self.scope = outer;
        made
    }

    /// Gives each blob a new variable, which has a value when the function starts.
    fn parameters(&mut self, blobs: &[&'n str], stem: &str) -> Vec<Var> {
        let mut parameter = |blob| {
            self.blobs.remove(blob);
            let var = self.var(blob);
            self.variables[var].is_bound = true;
            if self.variables[var].standing == Standing::Temporary {
                self.variables[var].stem = stem.into();
            }
            var
        };
        blobs.iter().map(|&blob| parameter(blob)).collect()
    }

    fn function(
        &mut self,
        op: &'n OperatorDef,
        params: &[&'n str],
        result: &'n str,
    ) -> (Vec<Var>, Block) {
        self.in_function(|this| {
            let (params, mut body) = (this.parameters(params, "x"), this.subnet(op, "body"));
            body.push(Stmt::new(Kind::Return, Vec::new(), vec![Expr::Var(this.var(result))]));
            (params, body)
        })
    }

    /// A function with a rule stands at the top level, so what it captures becomes parameters.
    pub(super) fn custom_gradient(&mut self, op: &'n OperatorDef, block: &mut Block) -> Option<()> {
        let [params, values, seeds, gradients] =
            ["params", "values", "seeds", "gradients"].map(|name| texts(op, name));
        let (params, values, seeds, gradients) = (params?, values?, seeds?, gradients?);
        let result = text(op, "result")
            .filter(|_| params.len() == gradients.len() && values.len() == seeds.len())?;
        let (mut inputs, name) =
            (self.inputs(op), self.variables.add(self.callee(op), Standing::Named, 0));
        let outer = self.last_scope;
        let (own, body) = self.function(op, &params, result);
        let function = Function::new(name, &own, body);
        let rule = self.in_function(|this| {
            let [params, values] = [this.parameters(&params, "x"), this.parameters(&values, "y")];
            let [gradients, seeds] = [this.parameters(&gradients, ""), this.parameters(&seeds, "")];
            let implicit = [&gradients[..], &seeds].concat();
            for (&of, &gradient) in params.iter().chain(&values).zip(&implicit) {
                this.variables[of].gradient = Some(gradient);
            }
            let (results, body) =
                (values.into_iter().map(Parameter::from).collect(), this.subnet(op, "adjoint"));
            Function {
                is_rule: true,
                results,
                implicit,
                kept: gradients,
                ..Function::new(name, &params, body)
            }
        });

        let mut captured = indexmap::IndexSet::new();
        for function in [&function, &rule] {
            walk(&function.body, &mut |stmt| {
                stmt.each_read(&mut |var| {
                    _ = (1..=outer).contains(&self.variables[var].scope) && captured.insert(var)
                });
            });
        }
        for (mut function, scope) in [(function, outer + 1), (rule, self.last_scope)] {
            let mut own = FxHashMap::default();
            for &var in &captured {
                let stem = self.variables[var].stem.clone();
                let param = self.variables.add(&stem, Standing::Named, scope);
                self.variables[param].is_bound = true;
                self.variables[param].gradient =
                    function.is_rule.then(|| self.variables.add("", Standing::Named, scope));
                function.params.push(param.into());
                own.insert(var, param);
            }
            rename(&mut function.body, &|var| own.get(&var).copied().unwrap_or(var));
            self.helpers.push(function);
        }
        inputs.extend(captured.into_iter().map(Expr::Var));
        block.push(Stmt::assign(
            self.var(&op.output[0]),
            Expr::Var(name).called(inputs, Vec::new(), true),
        ));
        Some(())
    }

    /// Only a function can check annotations, so each `Expect` inside a net is a call of one.
    pub(super) fn expect(&mut self, op: &'n OperatorDef, block: &mut Block) -> Option<()> {
        let [names, types, known, binds] =
            ["names", "types", "known", "binds"].map(|name| texts(op, name));
        let (names, known, binds) = (names?, known?, binds?);
        let types: Vec<Annotation> =
            types?.iter().map(|text| text.parse().ok()).collect::<Option<_>>()?;
        if types.len() != names.len()
            || op.input.len() != names.len() + known.len()
            || op.output.len() != names.len() + binds.len()
        {
            return None;
        }
        let (inputs, outputs) = (self.inputs(op), self.outputs(op));
        let is_read: Vec<_> =
            op.output.iter().map(|blob| self.read.contains(blob.as_str())).collect();
        let only_read = |all: Vec<Var>| {
            all.into_iter()
                .zip(&is_read)
                .filter_map(|(var, &is_read)| is_read.then_some(var))
                .collect::<Vec<_>>()
        };
        let key = format!("{names:?} {types:?} {known:?} {is_read:?}");
        let name = match self.checkers.get(&key) {
            Some(&name) => name,
            None => {
                let name = self.variables.add("checked", Standing::Named, 0);
                let [tensors, known, binds] = self.in_function(|this| {
                    [names, known, binds].map(|all| {
                        all.iter()
                            .map(|name| this.variables.add(name, Standing::Port, this.scope))
                            .collect::<Vec<_>>()
                    })
                });
                let mut returned: Vec<_> =
                    only_read([&tensors[..], &binds].concat()).into_iter().map(Expr::Var).collect();
                let returned = if returned.len() > 1 {
                    vec![Expr::Node(Head::Tuple, returned)]
                } else {
                    std::mem::take(&mut returned)
                };
                let body = vec![Stmt::new(Kind::Return, Vec::new(), returned)];
                let mut function = Function {
                    implicit: binds,
                    ..Function::new(name, &[tensors, known].concat(), body)
                };
                function
                    .params
                    .iter_mut()
                    .zip(types)
                    .for_each(|(param, annotation)| param.annotation = Some(annotation));
                self.helpers.push(function);
                self.checkers.insert(key, name);
                name
            }
        };
        let targets = only_read(outputs);
        let kind = if targets.len() > 1 { Kind::Unpack } else { Kind::Assign };
        block.push(Stmt::new(
            kind,
            targets,
            vec![Expr::Var(name).called(inputs, Vec::new(), true)],
        ));
        Some(())
    }
}
