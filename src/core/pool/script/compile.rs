//! Parses a script once, and rewrites its syntax tree so that the [meter](super::meter) sees every
//! copy and every call of a built-in function.
//!
//! Rhai's own limits on sizes do not serve. They miss closures, they apply only after a value has
//! been built, and they walk a whole array at each `push`.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rhai::{
    AST, ASTFlags, BinaryExpr, Engine, Expr, FlowControl, FnCallExpr, Module, OptimizationLevel, Position,
    ScriptFuncDef, ScriptFuncPayload, Stmt,
};

use super::meter::{self, AMPLIFIERS, MOST_ARGUMENTS};

/// Compiled scripts that are kept. Beyond this they are all dropped, and compiled again when needed.
const KEPT_SCRIPTS: usize = 1000;
/// A longer literal is metered like any other value.
const SHORT_LITERAL: usize = 64;
/// Calls that are part of the language, and do no work of their own.
const KEYWORDS: [&str; 6] = ["call", "Fn", "is_shared", "is_def_var", "is_def_fn", "type_of"];

/// The name and the number of parameters of each function that a script defines.
pub(super) type Functions = BTreeSet<(String, usize)>;

pub(super) struct Compiled {
    pub ast: AST,
    pub functions: Functions,
}

type Outcome = Result<Arc<Compiled>, String>;

static COMPILED: LazyLock<Mutex<HashMap<String, Outcome>>> = LazyLock::new(Mutex::default);

pub(super) fn compiled(source: &str) -> Outcome {
    let cache = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(outcome) = cache().get(source) {
        return outcome.clone();
    }
    let outcome = compile(source).map(Arc::new);
    let mut cache = cache();
    if cache.len() >= KEPT_SCRIPTS {
        cache.clear();
    }
    cache.insert(source.to_owned(), outcome.clone());
    outcome
}

fn compile(source: &str) -> Result<Compiled, String> {
    let mut parser = Engine::new_raw();
    // Rhai's own depths differ between debug and release builds.
    parser.set_optimization_level(OptimizationLevel::None).set_max_expr_depths(48, 32).disable_symbol("eval");
    let parsed = parser.compile(source).map_err(|error| format!("Syntax error: {error}"))?;

    let mut functions = Functions::new();
    for function in parsed.iter_fn_def() {
        let name = function.name.as_str();
        // A method for one type leaves the built-in function of its name to the others, unmetered.
        if meter::is_own_name(name) || function.this_type.is_some() && AMPLIFIERS.contains(&name) {
            return Err(format!("the function name `{name}` is reserved"));
        }
        functions.insert((name.to_owned(), function.params.len()));
    }
    let rewriter = Rewriter {
        functions: &functions,
        copy: template(&parser, meter::COPY, 1),
        append: template(&parser, meter::APPEND, 1),
        calls: (0..=MOST_ARGUMENTS).map(|given| template(&parser, meter::CALL, given + 2)).collect(),
    };
    let mut library = Module::new();
    for function in parsed.iter_fn_def() {
        let mut function = ScriptFuncDef::clone(function);
        let ScriptFuncPayload::Statements(body) = &mut function.body;
        rewriter.block(body.statements_mut());
        library.set_script_fn(function);
    }
    let mut statements = parsed.statements().to_vec();
    rewriter.block(&mut statements);
    Ok(Compiled { ast: AST::new(statements, library), functions })
}

/// A call that is yet to be given its arguments. Only the parser can work out a call's hashes.
fn template(parser: &Engine, name: &str, arguments: usize) -> FnCallExpr {
    let parsed = parser.compile(format!("{name}({})", vec!["0"; arguments].join(",")));
    let call = match parsed.as_ref().map(AST::statements) {
        Ok([Stmt::FnCall(call, _)]) => call,
        Ok([Stmt::Expr(expression)]) if let Expr::FnCall(call, _) = &**expression => call,
        _ => unreachable!("a call parses as a call"),
    };
    FnCallExpr { args: Default::default(), ..FnCallExpr::clone(call) }
}

struct Rewriter<'a> {
    functions: &'a Functions,
    copy: FnCallExpr,
    append: FnCallExpr,
    /// By the number of arguments after the receiver.
    calls: Vec<FnCallExpr>,
}

fn with_arguments(template: &FnCallExpr, arguments: impl IntoIterator<Item = Expr>) -> Box<FnCallExpr> {
    FnCallExpr { args: arguments.into_iter().collect(), ..template.clone() }.into()
}

fn wrap(expression: &mut Expr, template: &FnCallExpr) {
    let position = expression.position();
    *expression = Expr::FnCall(with_arguments(template, [expression.take()]), position);
}

impl Rewriter<'_> {
    fn block(&self, statements: &mut [Stmt]) {
        statements.iter_mut().for_each(|statement| self.statement(statement));
    }

    fn statement(&self, statement: &mut Stmt) {
        match statement {
            Stmt::If(flow, _) | Stmt::While(flow, _) | Stmt::Do(flow, ..) => self.flow(flow),
            Stmt::For(each, _) => self.flow(&mut each.2),
            Stmt::TryCatch(flow, _) => {
                self.block(flow.body.statements_mut());
                self.block(flow.branch.statements_mut());
            }
            Stmt::Switch(switch, _) => {
                self.value(&mut switch.0);
                for BinaryExpr { lhs: condition, rhs: result } in &mut switch.1.expressions {
                    self.value(condition);
                    self.value(result);
                }
            }
            Stmt::Var(variable, ..) => self.value(&mut variable.1),
            Stmt::Assignment(assignment) => {
                let (operator, BinaryExpr { lhs, rhs }) = &mut **assignment;
                self.place(lhs);
                self.value(rhs);
                if operator.is_op_assignment() {
                    wrap(rhs, &self.append);
                }
            }
            Stmt::FnCall(call, position) => {
                let mut expression = Expr::FnCall(call.clone(), *position);
                self.value(&mut expression);
                *statement = Stmt::Expr(expression.into());
            }
            Stmt::Block(block) => self.block(block.statements_mut()),
            Stmt::Expr(value) | Stmt::BreakLoop(Some(value), ..) | Stmt::Return(Some(value), ..) => {
                self.value(value);
            }
            // The rest hold no expression.
            _ => {}
        }
    }

    fn flow(&self, flow: &mut FlowControl) {
        self.value(&mut flow.expr);
        self.block(flow.body.statements_mut());
        self.block(flow.branch.statements_mut());
    }

    /// An expression that is evaluated to a value of its own.
    fn value(&self, expression: &mut Expr) {
        match expression {
            Expr::Variable(..) | Expr::ThisPtr(_) => {}
            Expr::StringConstant(text, _) if text.len() > SHORT_LITERAL => {}
            Expr::Dot(..) | Expr::Index(..) => self.place(expression),
            Expr::Array(items, _) | Expr::InterpolatedString(items, _) => self.values(items),
            Expr::Map(map, _) => map.0.iter_mut().for_each(|(_, value)| self.value(value)),
            Expr::And(operands, _) | Expr::Or(operands, _) | Expr::Coalesce(operands, _) => {
                return self.values(operands);
            }
            // A closure that captures variables. Inside the block they must stay references.
            Expr::Stmt(block) if matches!(block.statements(), [Stmt::Share(_), ..]) => {}
            Expr::Stmt(block) => return self.block(block.statements_mut()),
            // An operator's result is no larger than its operands.
            Expr::FnCall(call, _) if !call.name.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                return self.values(&mut call.args);
            }
            Expr::FnCall(call, position) => {
                if call.args.is_empty() || !self.is_built_in(call, call.args.len() - 1) {
                    self.values(&mut call.args);
                } else {
                    // As a method, since Rhai copies a captured variable that is a first argument.
                    let mut receiver = call.args.remove(0);
                    self.place(&mut receiver);
                    if matches!(receiver, Expr::Dot(..) | Expr::Index(..)) {
                        wrap(&mut receiver, &self.copy);
                    }
                    let method = Expr::MethodCall(self.metered(call, *position), *position);
                    let chain = BinaryExpr { lhs: receiver, rhs: method };
                    *expression = Expr::Dot(chain.into(), ASTFlags::empty(), *position);
                }
            }
            // The rest are small constants.
            _ => return,
        }
        wrap(expression, &self.copy);
    }

    fn values(&self, expressions: &mut [Expr]) {
        expressions.iter_mut().for_each(|expression| self.value(expression));
    }

    /// What is assigned to, indexed or has a method called. A variable there is not copied.
    fn place(&self, expression: &mut Expr) {
        let is_index = matches!(expression, Expr::Index(..));
        match expression {
            Expr::Variable(..) | Expr::ThisPtr(_) => {}
            Expr::Dot(chain, flags, _) | Expr::Index(chain, flags, _) => {
                match &mut chain.lhs {
                    Expr::Variable(..) | Expr::ThisPtr(_) => {}
                    root => self.value(root),
                }
                self.links(&mut chain.rhs, is_index, *flags);
            }
            _ => self.value(expression),
        }
    }

    /// The rest of a chain such as `a[i].b.c()`. Rhai nests it to the right, and each node's kind
    /// says whether the next link is an index. `BREAK` marks an index that is a chain of its own.
    fn links(&self, rest: &mut Expr, is_index: bool, flags: ASTFlags) {
        let next_is_index = matches!(rest, Expr::Index(..));
        match rest {
            Expr::Dot(chain, next_flags, _) | Expr::Index(chain, next_flags, _)
                if !flags.contains(ASTFlags::BREAK) =>
            {
                self.link(&mut chain.lhs, is_index);
                self.links(&mut chain.rhs, next_is_index, *next_flags);
            }
            last => self.link(last, is_index),
        }
    }

    fn link(&self, link: &mut Expr, is_index: bool) {
        match link {
            index if is_index => self.value(index),
            Expr::MethodCall(call, position) if self.is_built_in(call, call.args.len()) => {
                *call = self.metered(call, *position);
            }
            Expr::MethodCall(call, _) => self.values(&mut call.args),
            _ => {}
        }
    }

    /// `given` counts the arguments after the receiver.
    fn is_built_in(&self, call: &FnCallExpr, given: usize) -> bool {
        given <= MOST_ARGUMENTS
            && !KEYWORDS.contains(&call.name.as_str())
            && !self.functions.contains(&(call.name.to_string(), call.args.len()))
    }

    /// Turns the method `name(arguments)` into `CALL("name", arguments)`.
    fn metered(&self, call: &mut FnCallExpr, position: Position) -> Box<FnCallExpr> {
        self.values(&mut call.args);
        let (name, template) =
            (Expr::StringConstant(call.name.clone(), position), &self.calls[call.args.len()]);
        with_arguments(template, std::iter::once(name).chain(call.args.drain(..)))
    }
}
