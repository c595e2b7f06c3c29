#![no_main]

netc_fuzz::target!(c2s);
