//! Sums of multiples of unknown integers.

use std::cmp::Ordering;

use crate::gcd::gcd;

/// An unknown integer: an index into the [`Theory`](super::theory::Theory).
pub(super) type Atom = usize;

/// `constant + sum of coefficient * atom`, in exact arithmetic.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Linear {
    /// Sorted by atom. No coefficient is zero.
    pub terms: Vec<(Atom, i128)>,
    pub constant: i128,
}

/// No number is further from zero, so that negating one cannot overflow.
pub(super) const HUGE: i128 = 1 << 126;

impl Linear {
    pub fn constant(constant: i128) -> Self {
        Self { terms: Vec::new(), constant }
    }

    pub fn atom(atom: Atom) -> Self {
        Self { terms: vec![(atom, 1)], constant: 0 }
    }

    /// `own * self + factor * other`, unless a number grows too large.
    pub fn combine(&self, own: i128, other: &Self, factor: i128) -> Option<Self> {
        let sum = |left: i128, right: i128| {
            let sum = left.checked_mul(own)?.checked_add(right.checked_mul(factor)?)?;
            (-HUGE..=HUGE).contains(&sum).then_some(sum)
        };
        let mut terms = Vec::with_capacity(self.terms.len() + other.terms.len());
        let (mut left, mut right) = (&self.terms[..], &other.terms[..]);
        loop {
            let order = match (left, right) {
                ([], []) => break,
                ([(a, _), ..], [(b, _), ..]) => a.cmp(b),
                (_, []) => Ordering::Less,
                ([], _) => Ordering::Greater,
            };
            let (atom, coefficient) = match order {
                Ordering::Less => (left[0].0, sum(left[0].1, 0)?),
                Ordering::Equal => (left[0].0, sum(left[0].1, right[0].1)?),
                Ordering::Greater => (right[0].0, sum(0, right[0].1)?),
            };
            left = &left[usize::from(order.is_le())..];
            right = &right[usize::from(order.is_ge())..];
            if coefficient != 0 {
                terms.push((atom, coefficient));
            }
        }
        Some(Self { terms, constant: sum(self.constant, other.constant)? })
    }

    /// The greater of the two, coefficient by coefficient. Neither may have a negative one.
    pub fn widest(&self, other: &Self) -> Self {
        let mut terms = [&self.terms[..], &other.terms[..]].concat();
        terms.sort_unstable_by_key(|&(atom, coefficient)| (atom, -coefficient));
        terms.dedup_by_key(|(atom, _)| *atom);
        Self { terms, constant: self.constant.max(other.constant) }
    }

    /// The same solutions of `self >= 0` in integers, with coefficients that share no factor.
    pub fn tightened(mut self) -> Self {
        let mut divisor = 0;
        for &(_, coefficient) in &self.terms {
            divisor = gcd(divisor, coefficient.abs());
            if divisor == 1 {
                return self;
            }
        }
        if divisor > 1 {
            self.terms.iter_mut().for_each(|(_, coefficient)| *coefficient /= divisor);
            self.constant = self.constant.div_euclid(divisor);
        }
        self
    }
}
