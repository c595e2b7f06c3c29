//! What the passes have made of each loop, for a profile to tell.

use std::fmt;

/// A loop may have several, since passes copy it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remark {
    /// The loop at this site has so many lanes, or is inside one that has.
    Vectors(u32, Result<u16, Obstacle>),
    Threads(u32, Result<(), Obstacle>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    EndsEarly,
    CarriesValue,
    CarriesElements,
    HasOrder,
    ChangesObject,
    CallsHost,
    CostsMore,
    IsShort,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::EndsEarly => "a trip decides whether there is another",
            Self::CarriesValue => "a trip needs a value from the one before",
            Self::CarriesElements => "a trip may touch an element that another writes",
            Self::HasOrder => "it prints, draws or calls out",
            Self::ChangesObject => "it changes a list or a tensor that its trips share",
            Self::CallsHost => "it makes tensors or calls a kernel",
            Self::CostsMore => "they would be slower",
            Self::IsShort => "it has too little work",
        })
    }
}
