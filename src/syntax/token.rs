//! The tokens of both dialects. A token is one byte; its text is read back through its span.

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
    #[regex(r"([0-9](_?[0-9])*(\.([0-9](_?[0-9])*)?)?|\.[0-9](_?[0-9])*)([eE][+-]?[0-9]+)?")]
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
    /// A keyword of Python that netc lacks.
    #[regex("class|try|except|finally|with|del|raise|yield|nonlocal|async|await")]
    Foreign,

    /// A keyword in Caffe2 script, and a name in `.def`.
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
    IsNot,
    Text,
    RawText,
    OpenField,
    /// The `=` of `{x=}`.
    Echo,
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
        matches!(self, For | In | Is | As | Lambda | None | Foreign)
            || matches!(self, Return | Pass | Break | Continue | Assert | Import | From)
    }

    pub fn begins_definition(self) -> bool {
        matches!(self, Token::Def | Token::Template | Token::Adjoint)
    }

    pub fn begins_block(self) -> bool {
        use Token::*;
        self.begins_definition() || matches!(self, If | Elif | Else | While | For)
    }

    /// Keywords that are never inside brackets.
    pub fn only_begins_statement(self) -> bool {
        use Token::*;
        matches!(self, Def | Elif | While | Global | Return | Pass | Break | Continue | Assert)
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
