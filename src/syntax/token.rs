//! The tokens of all dialects. A token is one byte; its text is read back through its span.

use logos::Logos;

/// A token between its start and its end.
pub(super) type Spanned = (u32, Token, u32);

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\x0B\x0C]+")]
#[rustfmt::skip]
pub(super) enum Token {
    // Which characters beyond ASCII may be in a name is checked afterwards, to name the culprit.
    #[regex(r"[A-Za-z_\u{80}-\u{10FFFF}][A-Za-z0-9_\u{80}-\u{10FFFF}]*")]
    Name,
    #[regex(r"([0-9](_?[0-9])*(\.([0-9](_?[0-9])*)?)?|\.[0-9](_?[0-9])*)([eE][+-]?[0-9](_?[0-9])*)?")]
    #[regex(r"0[xX]((_?[0-9a-fA-F])+(\.[0-9a-fA-F]*)?|\.[0-9a-fA-F]+)([pP][+-]?[0-9]+)?")]
    #[regex(r"0[bB](_?[01])+|0[oO](_?[0-7])+")]
    Number,
    #[regex(r#"([rRfFuUbB]|[rR][fFbB]|[fFbB][rR])?("|'|"""|''')"#)]
    OpenQuote,
    #[regex(r"\r?\n")] Newline,
    #[token("\r")] CarriageReturn,
    #[regex(r"\\(\r?\n|\r)")] Continuation,
    #[token("#")] Comment,

    #[token("def")] Def,
    #[token("if")] If,
    #[token("elif")] Elif,
    #[token("else")] Else,
    #[token("while")] While,
    #[token("global")] Global,
    #[token("and")] And,
    #[token("or")] Or,
    #[token("not")] Not,
    #[token("True")] True,
    #[token("False")] False,

    #[token("for")] For,
    #[token("in")] In,
    #[token("is")] Is,
    #[token("return")] Return,
    #[token("pass")] Pass,
    #[token("break")] Break,
    #[token("continue")] Continue,
    #[token("assert")] Assert,
    #[token("import")] Import,
    #[token("from")] From,
    #[token("as")] As,
    #[token("lambda")] Lambda,
    #[token("None")] None,
    #[token("class")] Class,
    #[token("try")] Try,
    #[token("except")] Except,
    #[token("finally")] Finally,
    #[token("with")] With,
    #[token("del")] Del,
    #[token("raise")] Raise,
    #[token("yield")] Yield,
    #[token("nonlocal")] Nonlocal,
    #[token("async")] Async,
    #[token("await")] Await,

    /// A keyword in Caffe2 script, and a name elsewhere.
    #[regex("int|long|float|double")] Type,
    #[token("where")] Where,

    #[token("(")] OpenParen,
    #[token(")")] CloseParen,
    #[token("[")] OpenBracket,
    #[token("]")] CloseBracket,
    #[token("{")] OpenBrace,
    #[token("}")] CloseBrace,
    #[token(",")] Comma,
    #[token(":")] Colon,
    #[token(";")] Semicolon,
    #[token(".")] Dot,
    #[token("...")] Ellipsis,
    #[token("->")] Arrow,
    #[token("=")] Assign,
    #[token(":=")] Walrus,
    #[regex(r"[-+*/]=")] Update,
    /// An augmented assignment that Caffe2 script lacks.
    #[regex(r"(//|%|\*\*|@|&|\||\^|<<|>>)=")] OtherUpdate,
    #[token("+")] Plus,
    #[token("-")] Minus,
    #[token("*")] Star,
    #[token("/")] Slash,
    #[token("//")] SlashSlash,
    #[token("%")] Percent,
    #[token("**")] StarStar,
    #[token("@")] At,
    #[token("&")] Ampersand,
    #[token("|")] Bar,
    #[token("^")] Caret,
    #[token("~")] Tilde,
    #[token("<<")] Shl,
    #[token(">>")] Shr,
    #[token("<")] Lt,
    #[token("<=")] Le,
    #[token(">")] Gt,
    #[token(">=")] Ge,
    #[token("==")] Eq,
    #[token("!=")] Ne,

    // The rest are made from context.
    Template,
    Adjoint,
    /// The `def` of a Python file, whose annotations are any expressions.
    HintedDef,
    /// The `:` between the use of a template and its block.
    BlockColon,
    /// The `with` of `with (a as b, c):`.
    WithGroup,
    Match,
    Case,
    /// The `as` of a pattern.
    Capture,
    /// The `if` after a pattern.
    Guard,
    /// The `type` of `type X = Y`.
    Alias,
    IsNot,
    Text,
    OpenField,
    /// The `=` of `{x=}`.
    Echo,
    /// The `!r` of `{x!r}`.
    Conversion,
    /// The `:` of `{x:.3f}`.
    Spec,
    CloseField,
    CloseQuote,
    Indent,
    Dedent,
    /// Stands for a whole line whose fault has been reported.
    Invalid,
}

impl Token {
    /// Keywords of `.def` that are plain names in Caffe2 script.
    pub fn is_def_keyword(self) -> bool {
        use Token::*;
        matches!(self, For | In | Is | As | Lambda | None | Class | With | Del | Yield)
            || matches!(self, Try | Except | Finally | Raise | Nonlocal | Async | Await)
            || matches!(self, Return | Pass | Break | Continue | Assert | Import | From)
    }

    pub fn begins_definition(self) -> bool {
        matches!(self, Token::Def | Token::HintedDef | Token::Template | Token::Adjoint)
    }

    pub fn begins_block(self) -> bool {
        use Token::*;
        self.begins_definition()
            || matches!(self, If | Elif | Else | While | For | Match | Case | Class | Async)
            || matches!(self, Try | Except | Finally | With | WithGroup)
    }

    /// Keywords that are never inside brackets.
    pub fn only_begins_statement(self) -> bool {
        use Token::*;
        matches!(self, Def | Elif | While | Global | Return | Pass | Break | Continue | Assert)
            || matches!(self, Class | Try | Except | Finally | With | Del | Raise | Nonlocal)
    }

    pub fn closes(self) -> bool {
        matches!(self, Token::CloseParen | Token::CloseBracket | Token::CloseBrace)
    }

    pub fn closer(self) -> Option<Token> {
        match self {
            Token::OpenParen => Some(Token::CloseParen),
            Token::OpenBracket => Some(Token::CloseBracket),
            Token::OpenBrace => Some(Token::CloseBrace),
            _ => None,
        }
    }
}
