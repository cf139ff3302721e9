//! Gives the values of particles their registers, reusing each as soon as it is free so that a tile stays in cache.

use super::graph::{Carried, Graph, Id, ROW, Scope, Step as GraphStep, Varies};
use super::needs::{Need, needs};
use super::op::{Op, Type};
use super::plan::{Block, Form, Instruction, Layout, Operand, Step};

/// The registers of one type.
#[derive(Default)]
struct File {
    free: Vec<u32>,
    occupied: Vec<bool>,
    /// How many open loops keep a variable there. Between its last use and its next value it may stand empty.
    reserved: Vec<u32>,
}

impl File {
    fn take(&mut self) -> u32 {
        let register = self.free.pop().unwrap_or_else(|| {
            self.occupied.push(false);
            self.reserved.push(0);
            self.occupied.len() as u32 - 1
        });
        self.occupied[register as usize] = true;
        register
    }

    fn release(&mut self, register: u32) {
        self.occupied[register as usize] = false;
        if self.reserved[register as usize] == 0 {
            self.free.push(register);
        }
    }
}

pub(super) struct Allocator<'a> {
    graph: &'a Graph,
    live: &'a [bool],
    forms: &'a [Option<Form>],
    layout: &'a Layout,
    needs: Vec<Need>,
    files: [File; 3],
    homes: Vec<u32>,
    /// The register in which a value would save a copy.
    wishes: Vec<Option<u32>>,
    /// The uses that each value has still to come, in its own scope. A loop that reads it counts as one.
    remaining: Vec<u32>,
    /// For each scope, the outer values that it reads, which live until it ends.
    borrowed: Vec<Vec<Id>>,
}

impl<'a> Allocator<'a> {
    pub fn new(
        graph: &'a Graph,
        live: &'a [bool],
        forms: &'a [Option<Form>],
        layout: &'a Layout,
        results: &[Id],
    ) -> Self {
        let count = graph.nodes.len();
        let carried = graph.loops.iter().flat_map(|each| &each.carried).filter(|carried| live[carried.inside.index()]);
        let needs =
            needs(graph, forms, carried.flat_map(|each| [each.initial, each.next]).chain(results.iter().copied()));
        let mut allocator = Self {
            graph,
            live,
            forms,
            layout,
            needs,
            files: Default::default(),
            homes: vec![0; count],
            wishes: vec![None; count],
            remaining: vec![0; count],
            borrowed: vec![Vec::new(); graph.blocks.len()],
        };
        allocator.count_uses(ROW, results.to_vec());
        allocator
    }

    pub fn counts(&self) -> [usize; 3] {
        self.files.each_ref().map(|file| file.occupied.len())
    }

    fn variables(&self, body: Scope) -> Vec<Carried> {
        self.graph.loop_at(body).carried.iter().copied().filter(|carried| self.live[carried.inside.index()]).collect()
    }

    fn count_uses(&mut self, scope: Scope, mut used: Vec<Id>) {
        for &step in &self.graph.blocks[scope] {
            match step {
                GraphStep::Node(id) => used.extend(self.forms[id.index()].iter().flat_map(Form::arguments)),
                GraphStep::Loop(body) => {
                    let variables = self.variables(body);
                    self.count_uses(body, variables.iter().map(|carried| carried.next).collect());
                    used.extend(variables.iter().map(|carried| carried.initial).chain(self.borrowed[body].clone()));
                }
                GraphStep::Check(_) => {}
            }
        }
        for id in used.into_iter().filter(|&id| self.graph[id].varies == Varies::Particle) {
            match self.graph[id].scope == scope {
                true => self.remaining[id.index()] += 1,
                false => self.borrowed[scope].push(id),
            }
        }
    }

    fn file(&mut self, id: Id) -> &mut File {
        &mut self.files[self.graph[id].ty as usize]
    }

    fn operand(&self, id: Id) -> Operand {
        match self.graph[id].varies {
            Varies::Particle => Operand::Lane(self.homes[id.index()]),
            _ => Operand::Uniform(self.layout.places[id.index()]),
        }
    }

    /// Finds a register for a new value.
    pub fn define(&mut self, id: Id) -> u32 {
        let wish = self.wishes[id.index()];
        let file = self.file(id);
        let register = wish.filter(|&wish| !file.occupied[wish as usize]).unwrap_or_else(|| file.take());
        file.occupied[register as usize] = true;
        self.homes[id.index()] = register;
        register
    }

    fn consume(&mut self, id: Id, scope: Scope) {
        if self.graph[id].varies == Varies::Particle && self.graph[id].scope == scope {
            self.remaining[id.index()] -= 1;
            self.release_if_unused(id);
        }
    }

    fn release_if_unused(&mut self, id: Id) {
        if self.remaining[id.index()] == 0 {
            let register = self.homes[id.index()];
            self.file(id).release(register);
        }
    }

    /// The row's block, and the registers that hold `results` at its end.
    pub fn row(&mut self, results: &[Id]) -> (Block, Vec<u32>) {
        let mut block = self.block(ROW);
        let registers = results.iter().map(|&id| match self.operand(id) {
            Operand::Lane(register) => register,
            uniform => {
                let register = self.file(id).take();
                push(&mut block, copy(self.graph[id].ty, uniform, register));
                register
            }
        });
        let registers = registers.collect();
        (block, registers)
    }

    fn block(&mut self, scope: Scope) -> Block {
        let mut block = self.layout.blocks[scope].clone();
        for &step in &self.graph.blocks[scope] {
            match step {
                GraphStep::Node(id) => {
                    let Some(form) = self.forms[id.index()] else { continue };
                    let args = form.args.map(|arg| self.operand(arg));
                    let need = self.needs[id.index()].map(|(condition, value)| (self.operand(condition), value));
                    form.arguments().iter().for_each(|&arg| self.consume(arg, scope));
                    let target = self.define(id);
                    // A choice into the register of one side is needed only where it takes the other.
                    let kept = args[1..].iter().position(|&arg| arg == Operand::Lane(target));
                    let changes = kept.filter(|_| is_choice(form.op)).map(|kept| (args[0], kept == 1));
                    push(
                        &mut block,
                        Instruction { op: form.op, target, args, detail: form.detail, only_where: need.or(changes) },
                    );
                }
                GraphStep::Loop(body) => self.enter_loop(body, scope, &mut block),
                GraphStep::Check(_) => {}
            }
        }
        block
    }

    fn enter_loop(&mut self, body: Scope, scope: Scope, outer: &mut Block) {
        let variables = self.variables(body);
        let mut registers = Vec::new();
        for carried in &variables {
            let (initial, source) = (carried.initial, self.operand(carried.initial));
            let register = match source {
                Operand::Lane(register)
                    if self.graph[initial].scope == scope && self.remaining[initial.index()] == 1 =>
                {
                    register
                }
                _ => {
                    let register = self.file(initial).take();
                    push(outer, copy(self.graph[initial].ty, source, register));
                    self.consume(initial, scope);
                    register
                }
            };
            self.file(initial).reserved[register as usize] += 1;
            self.homes[carried.inside.index()] = register;
            self.release_if_unused(carried.inside);
            // What an `if` leaves as it was should be in that register already.
            let otherwise = |id: &Id| self.forms[id.index()].filter(|form| is_choice(form.op)).map(|form| form.args[2]);
            for id in
                std::iter::successors(Some(carried.next), otherwise).take_while(|&id| self.graph[id].scope == body)
            {
                self.wishes[id.index()] = Some(register);
            }
            registers.push(register);
        }

        let mut block = self.block(body);
        self.hand_over(&variables, &registers, body, &mut block);
        outer.steps.push(Step::Loop(self.layout.places[self.graph.loop_at(body).count.index()], block));

        for (carried, &register) in variables.iter().zip(&registers) {
            let file = self.file(carried.after);
            file.reserved[register as usize] -= 1;
            file.occupied[register as usize] = true;
            self.homes[carried.after.index()] = register;
            self.release_if_unused(carried.after);
        }
        for id in self.borrowed[body].clone() {
            self.consume(id, scope);
        }
    }

    /// Moves each variable's next value into its register, all as if at once.
    fn hand_over(&mut self, variables: &[Carried], registers: &[u32], body: Scope, block: &mut Block) {
        let (mut moves, mut spares) = (Vec::new(), Vec::new());
        for (carried, &register) in variables.iter().zip(registers) {
            let (ty, mut source) = (self.graph[carried.next].ty, self.operand(carried.next));
            match source {
                Operand::Lane(held) if held == register => continue,
                // The value sits where another move may write, so it steps aside first.
                Operand::Lane(held) if self.file(carried.next).reserved[held as usize] > 0 => {
                    let spare = self.file(carried.next).take();
                    push(block, copy(ty, source, spare));
                    spares.push((ty, spare));
                    source = Operand::Lane(spare);
                }
                _ => {}
            }
            moves.push(copy(ty, source, register));
        }
        moves.into_iter().for_each(|instruction| push(block, instruction));
        spares.into_iter().for_each(|(ty, spare)| self.files[ty as usize].release(spare));
        variables.iter().for_each(|carried| self.consume(carried.next, body));
    }
}

fn is_choice(op: Op) -> bool {
    matches!(op, Op::Select | Op::IntSelect)
}

fn copy(ty: Type, source: Operand, target: u32) -> Instruction {
    Instruction { op: Op::copy(ty), target, args: [source; 3], detail: 0, only_where: None }
}

fn push(block: &mut Block, instruction: Instruction) {
    match block.steps.last_mut() {
        Some(Step::Run(instructions)) => instructions.push(instruction),
        _ => block.steps.push(Step::Run(vec![instruction])),
    }
}
