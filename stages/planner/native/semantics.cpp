// Translations between the semantics.
