#![no_main]

netc_fuzz::target!(def);
