-- An imported comment as its customer knows it; `comment` is its normalized form. NULL if derived.
ALTER TABLE deposit_comments ADD COLUMN imported_text text;
