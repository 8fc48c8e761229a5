//! What a view shows below its form.

use maud::Markup;

use crate::advise::Error;

pub(super) struct Answer {
    /// In words, where the view's title does not give it.
    pub question: Markup,
    pub body: Result<Markup, Error>,
    /// It follows the body, or the error.
    pub after: Markup,
}

impl From<Result<Markup, Error>> for Answer {
    fn from(body: Result<Markup, Error>) -> Self {
        Self { question: Markup::default(), body, after: Markup::default() }
    }
}
