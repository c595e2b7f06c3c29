//! Sorting and searching against the standard library's stable sort.

use std::cmp::Ordering;
use std::sync::Arc;

use super::*;

fn compare(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

#[test]
fn order_agrees_with_a_stable_sort() {
    let workers = &Workers::new(1);
    for_seeds(150, |rng| {
        let (rank, dtype) = (rng.usize(1..3), pick(rng, &DType::CORE));
        let shape = random_shape(rng, rank, 2500);
        let (x, width) = (random_array(rng, dtype, &shape, true), shape[rank - 1]);
        let k = if rng.bool() { rng.usize(..=width) } else { width.min(6) };
        let (mut rising, mut top) = (Vec::<Bits>::new(), Vec::<Bits>::new());
        for row in numbers(&x).chunks(width.max(1)) {
            let mut order: Vec<_> = (0..width as Bits).collect();
            order.sort_by(|&a, &b| compare(row[a as usize], row[b as usize]));
            rising.extend(&order);
            order.sort_by(|&a, &b| compare(row[b as usize], row[a as usize]));
            top.extend(&order[..k]);
        }
        assert_eq!(elements(&argsort(&x, workers).unwrap()), rising);
        assert_eq!(elements(&top_k(&x, k, workers).unwrap()), top);
        assert!(top_k(&x, width + 1, workers).is_err());

        let (pool, right) = (random_array(rng, dtype, &[20], true), rng.bool());
        let sorted = index(pool.clone(), &[Item::Take(&argsort(&pool, workers).unwrap())]).unwrap();
        let pool = numbers(&pool);
        let before = |a, b| compare(a, b).is_lt() || right && compare(a, b).is_eq();
        let want =
            numbers(&x).into_iter().map(|b| pool.iter().filter(|&&a| before(a, b)).count() as Bits);
        assert_eq!(
            elements(&search_sorted(&sorted, &x, right, workers).unwrap()),
            want.collect::<Vec<_>>()
        );
    });
}

/// Elements of one of the distributions and arrangements that the sorts treat differently.
fn sortable(rng: &mut Rng, dtype: DType, count: usize) -> Vec<Bits> {
    let number = |value: f64| scalar::cast(DType::Float64, dtype)(value.to_bits());
    let raw = |bits: u64| match dtype.core() {
        Core::Bool => bits & 1,
        Core::Int32 => bits as i32 as Bits,
        Core::Float32 => bits as u32 as Bits,
        Core::Int64 | Core::Float64 => bits,
    };
    let top = 1 << (8 * dtype.size() - 1);
    let awkward = [0, top, top - 1, u64::MAX, number(f64::NAN), number(f64::INFINITY)].map(raw);
    let pool = Vec::from_iter((0..pick(rng, &[1, 2, 7, 60, 900])).map(|_| raw(rng.u64(..))));
    let (kind, rarity, bits) = (rng.u8(..7), pick(rng, &[3, 200, u32::MAX]), rng.u32(1..40));
    let mut draw = |at: usize| match kind {
        _ if rng.u32(..rarity) == 0 => pick(rng, &awkward),
        0 => raw(rng.u64(..)),
        1 => number((rng.f64() - 0.5) * 1e6),
        2 => number((rng.f64() * std::f64::consts::PI).tan()),
        3 => pick(rng, &pool),
        4 => raw(pick(rng, &pool) ^ rng.u64(..1 << bits)),
        5 => raw(rng.u64(..1 << bits)),
        _ => number(-(at as f64)),
    };
    let mut values = Vec::from_iter((0..count).map(&mut draw));
    if let arrangement @ 0..3 = rng.u8(..9) {
        values.sort_by(|&a, &b| compare_bits(dtype, a, b));
        match arrangement {
            0 => values.reverse(),
            1 => values.swap(rng.usize(..count), count - 1),
            _ => {}
        }
    }
    values
}

fn compare_bits(dtype: DType, a: Bits, b: Bits) -> Ordering {
    match dtype.is_float() {
        true => compare(number(dtype, a), number(dtype, b)),
        false => (a as i64).cmp(&(b as i64)),
    }
}

/// Unlike `elements`, it tells NaNs apart.
fn exact(x: Outcome<Array>) -> Vec<Bits> {
    let x = x.unwrap();
    for_dtype!(x.dtype(), T => x.as_slice::<T>().unwrap().iter().map(|it| it.to_register()).collect())
}

fn check_sorts(rng: &mut Rng, [count, width]: [usize; 2], workers: &Workers) {
    let dtype = pick(rng, &DType::CORE);
    let values = sortable(rng, dtype, count * width);
    let (mut positions, mut sorted) = (Vec::new(), Vec::new());
    for row in values.chunks(width) {
        let mut order = Vec::from_iter(0..width);
        order.sort_by(|&a, &b| compare_bits(dtype, row[a], row[b]));
        positions.extend(order.iter().map(|&at| at as Bits));
        sorted.extend(order.iter().map(|&at| row[at]));
    }
    let x = from_bits(dtype, &[count, width], &values).unwrap();
    assert!(exact(argsort(&x, workers)) == positions, "argsort of {count} x {width} {dtype}");
    assert!(exact(sort(&x, workers)) == sorted, "sort of {count} x {width} {dtype}");
}

#[test]
fn sorts_keep_every_bit_at_every_width() {
    let workers = &Workers::new(1);
    for_seeds(3, |rng| {
        for width in 1..330 {
            let count = pick(rng, &[1, 2, 1 + 2500 / width]);
            check_sorts(rng, [count, width], workers);
        }
    });
    for_seeds(250, |rng| {
        let width = rng.usize(330..6000);
        check_sorts(rng, [1, width], workers);
    });
}

#[test]
fn sorts_share_long_rows_and_many_rows() {
    let workers = &Workers::new(3);
    for_seeds(30, |rng| {
        let shapes = [[1, 40_000], [1, 140_000], [2, 66_000], [7, 5000], [900, 50], [9000, 5]];
        let shape = pick(rng, &shapes);
        check_sorts(rng, shape, workers);
    });
}

#[test]
fn searches_probe_as_a_lone_binary_search_does() {
    let workers = &Workers::new(3);
    for_seeds(150, |rng| {
        let (dtype, right) = (pick(rng, &DType::CORE), rng.bool());
        let (length, count) = (pick(rng, &[1, 2, 9, 64, 1000]), pick(rng, &[5, 16, 333, 8000]));
        let mut vector = sortable(rng, dtype, length + count);
        if rng.bool() {
            rng.shuffle(&mut vector);
        }
        let mut values = vector.split_off(length);
        for list in [&mut vector, &mut values] {
            if rng.u8(..3) > 0 {
                list.sort_by(|&a, &b| compare_bits(dtype, a, b));
            }
        }
        let bound = if right { Ordering::Equal } else { Ordering::Less };
        let place = |&b| vector.partition_point(|&a| compare_bits(dtype, a, b) <= bound) as Bits;
        let [a, v] = [&vector, &values].map(|it| from_bits(dtype, &[it.len()], it).unwrap());
        let want = Vec::from_iter(values.iter().map(place));
        assert!(
            exact(search_sorted(&a, &v, right, workers)) == want,
            "{count} in {length} {dtype}"
        );
    });
}

#[test]
fn a_stopped_sort_gives_no_result() {
    let stop = Arc::<Stop>::default();
    stop.cancel();
    let outcome = sort(&iota(100).unwrap(), &Workers::new(2).stopped_by(stop));
    assert_eq!(outcome.err(), Some(Fault::past(Limit::Cancelled)));
}
