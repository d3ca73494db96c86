//! Decides where boxes and the arrows between them go, by Sugiyama's method: the boxes go in rows, each row is ordered
//! so that few arrows cross, and then each box moves towards its neighbours. Every step is a fixed number of sweeps.

use anyhow::{Result, ensure};

/// The room between rows, and between two boxes of a row.
const ROW_GAP: f64 = 36.0;
const BOX_GAP: f64 = 24.0;
/// The room that an arrow takes in a row that it only passes.
const LANE: f64 = 12.0;

/// How often the rows are swept down and up again, first to order them and then to place them.
const SWEEPS: usize = 8;

/// How much harder a passing arrow holds to its place than a box does, which keeps long arrows straight.
const LANE_WEIGHT: f64 = 4.0;

/// The most places at which arrows pass rows. It bounds the time, and the size of the picture.
const MAX_LANES: usize = 200_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

pub struct Arrow {
    /// The corners of its way down, which alternate between crossing a row and crossing the gap below it. It starts at
    /// its source's lower edge, or where it leaves an earlier arrow from the same source.
    pub path: Vec<Point>,
    /// Whether it closes a cycle, and so really runs upwards.
    pub is_reversed: bool,
}

pub struct Layout {
    /// The top left corner of each box.
    pub corners: Vec<Point>,
    pub arrows: Vec<Arrow>,
    pub size: Point,
}

/// A place in a row: a box, or a lane in which all the arrows from one box pass.
#[derive(Default)]
struct Cell {
    row: usize,
    /// `None` for a lane.
    size: Option<Point>,
    /// The cells that it is joined to in the row above, and in the row below.
    neighbours: [Vec<usize>; 2],
    /// Its middle.
    x: f64,
}

const ABOVE: usize = 0;
const BELOW: usize = 1;

impl Cell {
    fn room(&self) -> f64 {
        self.size.map_or(LANE, |size| size.x + BOX_GAP)
    }
}

/// Lays out boxes of these sizes, with arrows to each from its `sources`.
pub fn lay_out(sizes: &[Point], sources: &[Vec<usize>]) -> Result<Layout> {
    let (order, targets) = acyclic(sources);
    let mut cells = Vec::from_iter(sizes.iter().map(|&size| Cell { size: Some(size), ..Cell::default() }));
    assign_rows(&mut cells, &order, &targets);
    let routes = route(&mut cells, &targets)?;

    let mut rows = vec![Vec::new(); cells.iter().map(|cell| cell.row + 1).max().unwrap_or(0)];
    cells.iter().enumerate().for_each(|(index, cell)| rows[cell.row].push(index));
    rows.iter().for_each(|row| place(&mut cells, row, &[]));
    for sweep in 0..2 * SWEEPS {
        let reorders = sweep < SWEEPS;
        rows.iter_mut().for_each(|row| follow(&mut cells, row, ABOVE, reorders));
        rows.iter_mut().rev().for_each(|row| follow(&mut cells, row, BELOW, reorders));
    }
    // Ending on a sweep down puts each box under what it reads.
    rows.iter_mut().for_each(|row| follow(&mut cells, row, ABOVE, false));
    Ok(coordinates(&cells, &rows, routes))
}

/// For each box, where its arrows lead, and whether each was turned round.
type Targets = Vec<Vec<(usize, bool)>>;

/// The boxes with each after its sources, and the arrows with those that close a cycle turned round.
fn acyclic(sources: &[Vec<usize>]) -> (Vec<usize>, Targets) {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; sources.len()]);
    let mut stack = Vec::from_iter((0..sources.len()).rev().map(|index| (index, false)));
    while let Some((index, is_expanded)) = stack.pop() {
        if is_expanded {
            order.push(index);
        } else if !std::mem::replace(&mut is_seen[index], true) {
            stack.push((index, true));
            stack.extend(sources[index].iter().map(|&source| (source, false)));
        }
    }
    let mut position = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &index)| position[index] = place);
    let mut targets = vec![Vec::new(); order.len()];
    for (target, sources) in sources.iter().enumerate() {
        for &source in sources.iter().filter(|&&source| source != target) {
            match position[source] < position[target] {
                true => targets[source].push((target, false)),
                false => targets[target].push((source, true)),
            }
        }
    }
    (order, targets)
}

/// Puts each box below its sources. One with a single source or none then sinks to just above its first reader, so that
/// side computations lie next to their use.
fn assign_rows(cells: &mut [Cell], order: &[usize], targets: &Targets) {
    let mut source_counts = vec![0; cells.len()];
    for &index in order {
        for &(target, _) in &targets[index] {
            cells[target].row = cells[target].row.max(cells[index].row + 1);
            source_counts[target] += 1;
        }
    }
    for &index in order.iter().rev().filter(|&&index| source_counts[index] <= 1) {
        if let Some(first_reader) = targets[index].iter().map(|&(target, _)| cells[target].row).min() {
            cells[index].row = first_reader - 1;
        }
    }
}

/// The cells that an arrow joins, and whether it was turned round.
type Route = (Vec<usize>, bool);

/// Adds the lanes, so that every link joins neighbouring rows. The arrows from one box share theirs.
fn route(cells: &mut Vec<Cell>, targets: &Targets) -> Result<Vec<Route>> {
    let link = |cells: &mut [Cell], upper: usize, lower: usize| {
        cells[upper].neighbours[BELOW].push(lower);
        cells[lower].neighbours[ABOVE].push(upper);
    };
    let (most_cells, mut routes) = (cells.len() + MAX_LANES, Vec::new());
    for (source, targets) in targets.iter().enumerate() {
        let mut targets = targets.clone();
        targets.sort_by_key(|&(target, _)| cells[target].row);
        let mut last = source;
        for (target, is_reversed) in targets {
            let mut passed = vec![last];
            for row in cells[last].row + 1..cells[target].row {
                let lane = cells.len();
                cells.push(Cell { row, ..Cell::default() });
                link(cells, last, lane);
                passed.push(lane);
                last = lane;
            }
            ensure!(
                cells.len() <= most_cells,
                "the graph has too many long edges to draw: use `tensor simplify` or `tensor extract` first"
            );
            link(cells, last, target);
            passed.push(target);
            routes.push((passed, is_reversed));
        }
    }
    Ok(routes)
}

/// Moves each cell of a row towards its neighbours on one `side`, past the others if it `reorders`.
fn follow(cells: &mut [Cell], row: &mut [usize], side: usize, reorders: bool) {
    let wish = |&index: &usize| {
        let (cell, neighbours) = (&cells[index], &cells[index].neighbours[side]);
        let lane = neighbours.iter().find(|&&other| cell.size.is_none() && cells[other].size.is_none());
        let wished = match lane {
            Some(&lane) => cells[lane].x,
            None if neighbours.is_empty() => cell.x,
            None => neighbours.iter().map(|&other| cells[other].x).sum::<f64>() / neighbours.len() as f64,
        };
        (index, wished)
    };
    let mut wishes = Vec::from_iter(row.iter().map(wish));
    if reorders {
        wishes.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    }
    let (order, wishes): (Vec<usize>, Vec<f64>) = wishes.into_iter().unzip();
    row.copy_from_slice(&order);
    place(cells, row, &wishes);
}

/// Neighbours in a row that touch, and so move as one.
struct Run {
    count: usize,
    weight: f64,
    /// How far right they stand of where they would if the whole row were packed from 0.
    shift: f64,
}

/// Puts the cells of a row, in order and without overlap, as near to their `wishes` as least squares can; a missing wish
/// is 0. Cells that would overlap are pooled into a run, which takes their mean shift.
fn place(cells: &mut [Cell], row: &[usize], wishes: &[f64]) {
    let (mut runs, mut edge) = (Vec::<Run>::new(), 0.0);
    for (position, &index) in row.iter().enumerate() {
        let cell = &mut cells[index];
        cell.x = edge + cell.room() / 2.0;
        edge += cell.room();
        let weight = if cell.size.is_some() { 1.0 } else { LANE_WEIGHT };
        let mut run = Run { count: 1, weight, shift: wishes.get(position).unwrap_or(&0.0) - cell.x };
        while let Some(left) = runs.pop_if(|left| left.shift > run.shift) {
            let weight = left.weight + run.weight;
            let shift = (left.shift * left.weight + run.shift * run.weight) / weight;
            run = Run { count: left.count + run.count, weight, shift };
        }
        runs.push(run);
    }
    let shifts = runs.iter().flat_map(|run| std::iter::repeat_n(run.shift, run.count));
    row.iter().zip(shifts).for_each(|(&index, shift)| cells[index].x += shift);
}

/// Gives the rows their heights, and moves the whole picture right of and below the origin.
fn coordinates(cells: &[Cell], rows: &[Vec<usize>], routes: Vec<Route>) -> Layout {
    let left = cells.iter().map(|cell| cell.x - cell.room() / 2.0).fold(f64::INFINITY, f64::min);
    let right = cells.iter().map(|cell| cell.x + cell.room() / 2.0).fold(left, f64::max);
    let mut tops = vec![ROW_GAP / 2.0];
    for (index, row) in rows.iter().enumerate() {
        let height = row.iter().filter_map(|&cell| cells[cell].size).map(|size| size.y).fold(0.0, f64::max);
        tops.push(tops[index] + height + ROW_GAP);
    }
    let top = |cell: &Cell| Point { x: cell.x - left, y: tops[cell.row] };
    let row_bottom = |cell: &Cell| Point { y: tops[cell.row + 1] - ROW_GAP, ..top(cell) };
    let arrow = |(passed, is_reversed): Route| {
        let first = &cells[passed[0]];
        let start = first.size.map_or(row_bottom(first), |size| Point { y: top(first).y + size.y, ..top(first) });
        let steps = passed.windows(2).flat_map(|pair| [row_bottom(&cells[pair[0]]), top(&cells[pair[1]])]);
        Arrow { path: [start].into_iter().chain(steps).collect(), is_reversed }
    };
    let corner = |cell: &Cell| Some(Point { x: top(cell).x - cell.size?.x / 2.0, ..top(cell) });
    Layout {
        corners: cells.iter().filter_map(corner).collect(),
        arrows: routes.into_iter().map(arrow).collect(),
        size: Point { x: right - left, y: tops[rows.len()] - ROW_GAP / 2.0 },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Point = Point { x: 100.0, y: 40.0 };

    fn laid_out(sources: &[Vec<usize>]) -> Layout {
        lay_out(&vec![SIZE; sources.len()], sources).unwrap()
    }

    #[test]
    fn fifty_thousand_parallel_boxes_lie_side_by_side() {
        let count = 50_000;
        let sources = [vec![vec![]], vec![vec![0]; count], vec![Vec::from_iter(1..=count)]].concat();
        let Layout { corners, arrows, size } = laid_out(&sources);
        let mut row = corners[1..=count].to_vec();
        row.sort_by(|a, b| a.x.total_cmp(&b.x));
        assert!(row.windows(2).all(|pair| pair[0].y == pair[1].y && pair[0].x + SIZE.x < pair[1].x));
        assert!(corners[0].y < row[0].y && row[0].y < corners[count + 1].y);
        assert!(row[0].x >= 0.0 && row[count - 1].x + SIZE.x <= size.x);
        assert_eq!(arrows.len(), 2 * count);
    }

    #[test]
    fn crossed_chains_are_untangled() {
        let corners = laid_out(&[vec![], vec![], vec![1], vec![0]]).corners;
        assert_eq!((corners[0].x, corners[1].x), (corners[3].x, corners[2].x));
    }

    #[test]
    fn a_long_arrow_passes_beside_a_box() {
        let Layout { corners, arrows, .. } = laid_out(&[vec![], vec![0], vec![0, 1]]);
        let lane = arrows.iter().find(|arrow| arrow.path.len() == 5).unwrap().path[2];
        assert!(lane.y == corners[1].y && (lane.x < corners[1].x || lane.x > corners[1].x + SIZE.x));
    }

    #[test]
    fn a_cycle_is_drawn_with_one_arrow_turned_round() {
        let arrows = laid_out(&[vec![2], vec![0, 1], vec![1]]).arrows;
        assert_eq!((arrows.len(), arrows.iter().filter(|arrow| arrow.is_reversed).count()), (3, 1));
    }
}
