//! Subscripts, joins and copies against element-by-element access.

use super::*;

const ALL: Item = Item::Slice { start: None, stop: None, step: 1 };

#[test]
fn slices_clamp_as_in_python() {
    let cases = [
        ((None, None, -1), (4, 5)),
        ((Some(-2), None, 1), (3, 2)),
        ((Some(-9), Some(9), 2), (0, 3)),
        ((Some(9), Some(-9), -3), (4, 2)),
        ((Some(3), Some(1), 1), (0, 0)),
        ((Some(i64::MAX), Some(i64::MIN), i64::MIN), (4, 1)),
    ];
    for ((start, stop, step), want) in cases {
        assert_eq!(slice_span(5, start, stop, step), Ok(want));
    }
    assert!(slice_span(5, None, None, 0).is_err());
}

#[test]
fn picked_axes_go_where_numpy_puts_them() {
    use Item::{At, NewAxis, Take};
    let x = iota(24).unwrap().reshaped(&[2, 3, 4]).unwrap();
    let pair = Array::from_slice(&[2], &[1, -1]).unwrap();
    let column = Array::from_slice(&[2, 1], &[0i64, 2]).unwrap();
    let cases: [(&[Item], &[usize], &[Bits]); 5] = [
        (&[At(1), ALL, Take(&pair)], &[2, 3], &[13, 17, 21, 15, 19, 23]),
        (&[ALL, At(1), Take(&pair)], &[2, 2], &[5, 7, 17, 19]),
        (&[ALL, Take(&column), Take(&pair)], &[2, 2, 2], &[1, 3, 9, 11, 13, 15, 21, 23]),
        (&[ALL, At(0), NewAxis, Take(&pair)], &[2, 2, 1], &[1, 13, 3, 15]),
        (&[NewAxis, At(-1), At(0)], &[1, 4], &[12, 13, 14, 15]),
    ];
    for (items, shape, values) in cases {
        assert_same(
            &index(x.clone(), items).unwrap(),
            &from_bits(DType::Int64, shape, values).unwrap(),
            items,
        );
    }
    assert_eq!(index(x.clone(), &[Take(&column)]).err(), Some(Fault::index(2, 0, 2)));
    assert_eq!(index(x.clone(), &[At(0), NewAxis, At(-4)]).err(), Some(Fault::index(-4, 1, 3)));
    assert!(update(&mut x.clone(), &[At(0)], &x, false, &Workers::new(1)).is_err());
}

/// Subscripts a dense array of positions, and holds arrays of any layout to the same selection.
#[test]
fn subscripts_ignore_layout() {
    for_seeds(500, |rng| {
        let (rank, dtype) = (rng.usize(..5), pick(rng, &DType::CORE[1..]));
        let shape = random_shape(rng, rank, 1000);
        let picked = [pick(rng, &[0, 1, 2, 3]), rng.usize(1..4)];
        let mut takes = Vec::new();
        for &size in &shape {
            let own = &[pick(rng, &[1, picked[0]]), picked[1]][rng.usize(..3)..];
            let positions = (0..own.iter().product())
                .map(|_| rng.i64(-(size as i64)..size.max(1) as i64) as Bits);
            takes.push(from_bits(DType::Int32, own, &positions.collect::<Vec<_>>()).unwrap());
        }
        let mut items = Vec::new();
        for (&size, take) in shape.iter().zip(&takes).take(rng.usize(..=rank)) {
            items.extend((rng.u8(..6) == 0).then_some(Item::NewAxis));
            let [start, stop] = [(); 2].map(|()| rng.bool().then(|| rng.i64(-9..9)));
            items.push(match rng.u8(..5) {
                0 if size > 0 => Item::At(rng.i64(..size as i64).rem_euclid(size as i64)),
                1 | 2 if size > 0 => Item::Take(take),
                _ => Item::Slice { start, stop, step: pick(rng, &[1, 1, 2, -1, -3]) },
            });
        }
        let x = random_array(rng, dtype, &shape, true);
        let places = index(iota(x.len()).unwrap().reshaped(&shape).unwrap(), &items).unwrap();
        let mut values = elements(&x);
        let want: Vec<_> = elements(&places).iter().map(|&at| values[at as usize]).collect();
        assert_same(
            &index(x.clone(), &items).unwrap(),
            &from_bits(dtype, places.shape(), &want).unwrap(),
            &items,
        );

        let own = places.shape()[rng.usize(..=places.rank())..].iter();
        let own: Vec<_> = own.map(|&size| pick(rng, &[size, size, 1])).collect();
        let (mut value, add) = (random_array(rng, dtype, &own, true), rng.bool());
        let spread = elements(&value.clone().broadcast(places.shape()).unwrap());
        for (at, new) in elements(&places).into_iter().zip(spread) {
            let slot = &mut values[at as usize];
            *slot = if add { scalar::binary(BinaryOp::Add, dtype)(*slot, new) } else { new };
        }
        value.insert_axis(0);
        let mut x = x;
        update(&mut x, &items, &value, add, &Workers::new(1)).unwrap();
        assert_same(&x, &from_bits(dtype, &shape, &values).unwrap(), &items);
    });
}

#[test]
fn copies_joins_and_masks_keep_every_element() {
    for_seeds(300, |rng| {
        let (rank, dtype, stack) = (rng.usize(1..4), pick(rng, &DType::CORE), rng.bool());
        let (mut shape, axis) = (random_shape(rng, rank, 3000), rng.usize(..rank));
        let first = random_array(rng, dtype, &shape, true);
        assert_same(&first.copied().unwrap(), &first, first.strides());
        if dtype == DType::Bool {
            let found: Vec<_> = (elements(&first).iter().enumerate())
                .filter(|(_, flag)| **flag == 1)
                .map(|(flat, _)| unravel(flat, &shape))
                .collect();
            let want =
                (0..rank).flat_map(|axis| found.iter().map(move |index| index[axis] as Bits));
            assert_eq!(elements(&nonzero(&first).unwrap()), want.collect::<Vec<_>>());
        }

        let length = shape[axis] as i64;
        shape[axis] = if stack { shape[axis] } else { rng.usize(..3) };
        let parts = [first, random_array(rng, dtype, &shape, true)];
        let joined = join(parts.iter(), axis, stack).unwrap();
        let slice = |start, stop| Item::Slice { start, stop, step: 1 };
        let halves = if stack {
            [0, 1].map(Item::At)
        } else {
            [slice(None, Some(length)), slice(Some(length), None)]
        };
        for (part, half) in parts.iter().zip(halves) {
            let items = [vec![ALL; axis], vec![half]].concat();
            assert_same(&index(joined.clone(), &items).unwrap(), part, axis);
        }
    });
    let parts = [[2, 3], [2, 4]].map(|shape| Array::zeros(DType::Bool, &shape).unwrap());
    let fault = join(parts.iter(), 0, false).unwrap_err();
    assert_eq!(fault.to_string(), "cannot concatenate the shapes [2, 3] and [2, 4] along axis 0");
}

#[test]
fn many_additions_to_few_rows_lose_none() {
    for_seeds(12, |rng| {
        let (rows, length, count) =
            (rng.usize(2..9), pick(rng, &[1, 3, 16]), rng.usize(4000..14_000));
        let dtype = pick(rng, &[DType::Float32, DType::Float64, DType::Int32]);
        let width = pick(rng, &[1, length]);
        let (x, value) = (
            random_array(rng, dtype, &[rows, length], false),
            random_array(rng, dtype, &[count, width], false).copied().unwrap(),
        );
        let mut positions: Vec<_> =
            (0..count).map(|_| rng.i64(-(rows as i64)..rows as i64)).collect();
        let (mut want, terms) = (numbers(&x), numbers(&value));
        for (at, row) in positions.iter().map(|at| at.rem_euclid(rows as i64) as usize).enumerate()
        {
            (0..length).for_each(|column| {
                want[row * length + column] += terms[at * width + column % width]
            });
        }
        let add = |positions: &[i64]| {
            let (mut sum, positions) =
                (x.copied().unwrap(), Array::from_slice(&[count], positions).unwrap());
            let outcome =
                update(&mut sum, &[Item::Take(&positions)], &value, true, &Workers::new(2));
            (outcome, numbers(&sum))
        };
        assert_eq!(add(&positions), (Ok(()), want));
        (positions[count / 3], positions[count - 1]) = (100, -200);
        assert_eq!(add(&positions), (Err(Fault::index(100, 0, rows)), numbers(&x)));
    });
}
