//! The messages of `proto/caffe2.proto`, and short ways to build and walk them.

#[allow(clippy::all, reason = "generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/caffe2.rs"));
}

pub(crate) use generated::tensor_proto::DataType;
pub(crate) use generated::*;

impl Argument {
    fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    pub fn int(name: impl Into<String>, value: i64) -> Self {
        Self { i: Some(value), ..Self::named(name) }
    }

    /// The integer 1.
    pub fn flag(name: impl Into<String>) -> Self {
        Self::int(name, 1)
    }

    pub fn float(name: impl Into<String>, value: f32) -> Self {
        Self { f: Some(value), ..Self::named(name) }
    }

    pub fn string(name: impl Into<String>, value: &str) -> Self {
        Self { s: Some(value.into()), ..Self::named(name) }
    }

    pub(crate) fn sizes(name: &str, values: &[usize]) -> Self {
        Self::ints(name, values.iter().map(|&value| value as i64))
    }

    pub fn ints(name: impl Into<String>, values: impl IntoIterator<Item = i64>) -> Self {
        Self { ints: values.into_iter().collect(), ..Self::named(name) }
    }

    pub fn floats(name: impl Into<String>, values: impl IntoIterator<Item = f32>) -> Self {
        Self { floats: values.into_iter().collect(), ..Self::named(name) }
    }

    pub fn strings(name: impl Into<String>, values: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let strings = values.into_iter().map(|value| value.as_ref().into()).collect();
        Self { strings, ..Self::named(name) }
    }

    pub fn net(name: impl Into<String>, net: NetDef) -> Self {
        Self { n: Some(Box::new(net)), ..Self::named(name) }
    }

    pub fn tensor(name: impl Into<String>, tensor: TensorProto) -> Self {
        Self { t: Some(Box::new(tensor)), ..Self::named(name) }
    }

    pub fn subnets(&self) -> impl Iterator<Item = &NetDef> {
        self.n.as_deref().into_iter().chain(&self.nets)
    }
}

impl OperatorDef {
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arg.iter().find(|argument| argument.name() == name)
    }

    /// The nets in this operator's own arguments.
    pub fn subnets(&self) -> impl Iterator<Item = &NetDef> {
        self.arg.iter().flat_map(Argument::subnets)
    }
}

impl NetDef {
    /// The levels of sub-nets below this net.
    pub fn depth(&self) -> usize {
        let (mut deepest, mut pending) = (0, vec![(self, 0)]);
        while let Some((net, depth)) = pending.pop() {
            deepest = deepest.max(depth);
            let arguments = net.op.iter().flat_map(|op| &op.arg).chain(&net.arg);
            pending.extend(arguments.flat_map(Argument::subnets).map(|net| (net, depth + 1)));
        }
        deepest
    }

    /// Drops the net without recursion, however deep it is.
    pub fn dismantle(self) {
        let mut pending = vec![self];
        while let Some(net) = pending.pop() {
            for argument in net.op.into_iter().flat_map(|op| op.arg).chain(net.arg) {
                pending.extend(argument.n.map(|net| *net));
                pending.extend(argument.nets);
            }
        }
    }
}
