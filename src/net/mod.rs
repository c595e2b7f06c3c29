//! NetDefs: reading, writing, and what netc adds to them. Knows no operator's meaning.

mod annotation;
pub(crate) mod declaration;
mod disclosure;
mod file;
mod metadata;
mod origin;
pub(crate) mod proto;
pub(crate) mod signature;
pub(crate) mod tensor_proto;

use std::fmt;
use std::sync::Arc;

pub(crate) use annotation::MAX_SIZE_OPERATORS;
pub(crate) use file::{Arguments, EncodedOperators, MAX_BYTES, with_stack};
pub(crate) use origin::encode_origin;
use proto::{NetDef, OperatorDef};
use signature::Signature;

use crate::diagnostic::{Error, Origin, SourceMap};

/// The most levels of sub-nets in a net.
pub(crate) const MAX_DEPTH: usize = 1000;

/// A compiled program: a Caffe2 NetDef, with its signature and source map if netc made it.
///
/// A net never changes, so clones share it.
///
/// ```
/// let mut unit = netc::CompilationUnit::new();
/// unit.define("double.def", "def double(x) -> (y):\n    y = 2 * x")?;
/// let bytes = unit.create_net("double")?.to_bytes()?;
/// assert_eq!(netc::Net::from_bytes(&bytes)?.name(), "double");
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Clone)]
pub struct Net(Arc<Parts>);

struct Parts {
    /// Without the arguments that hold the other two parts in a file.
    def: NetDef,
    signature: Option<Signature>,
    sources: Arc<SourceMap>,
    /// The bytes that it was read from, if they have fields that are not in the schema.
    original: Option<Vec<u8>>,
}

impl Net {
    /// A net that netc made, which is at most [`MAX_DEPTH`] deep.
    pub(crate) fn assemble(def: NetDef, signature: Signature, sources: SourceMap) -> Self {
        let (signature, sources) = (Some(signature), Arc::new(sources));
        Self(Arc::new(Parts { def, signature, sources, original: None }))
    }

    /// Checks the depth of anyone's net, and takes netc's additions out of it.
    pub(crate) fn from_def(def: NetDef) -> Result<Self, Error> {
        Self::checked(def, None).map_err(Error::message)
    }

    fn checked(def: NetDef, original: Option<Vec<u8>>) -> Result<Self, String> {
        let mut parts = Parts { def, signature: None, sources: Arc::default(), original };
        if parts.def.depth() > MAX_DEPTH {
            return Err(too_deep());
        }
        if let Some((signature, sources)) = metadata::take(&mut parts.def)? {
            (parts.signature, parts.sources) = (Some(signature), Arc::new(sources));
        }
        Ok(Self(Arc::new(parts)))
    }

    /// The net's name, which may be empty.
    pub fn name(&self) -> &str {
        self.def().name()
    }

    pub(crate) fn def(&self) -> &NetDef {
        &self.0.def
    }

    /// `None` for a net that netc did not make.
    pub(crate) fn signature(&self) -> Option<&Signature> {
        self.0.signature.as_ref()
    }

    pub(crate) fn sources(&self) -> &Arc<SourceMap> {
        &self.0.sources
    }

    /// Where in [`Net::sources`] one of this net's operators came from.
    pub(crate) fn origin(&self, op: &OperatorDef) -> Option<Origin> {
        origin::decode_origin(op.debug_info()).filter(|&origin| self.sources().contains(origin))
    }
}

fn too_deep() -> String {
    format!("sub-nets are nested past the limit of {MAX_DEPTH} levels")
}

impl fmt::Debug for Net {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Net");
        fields.field("name", &self.name()).field("operators", &self.def().op.len());
        fields.finish_non_exhaustive()
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        std::mem::take(&mut self.def).dismantle();
    }
}
