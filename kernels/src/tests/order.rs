//! Sorting and searching against the standard library's stable sort.

use std::cmp::Ordering;

use super::*;

fn compare(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

#[test]
fn order_agrees_with_a_stable_sort() {
    let workers = &Workers::new(1);
    for_seeds(150, |rng| {
        let (rank, dtype) = (rng.usize(1..3), pick(rng, &DType::ALL));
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
