-- An array of {category, percent, direct}. Earlier screenings have none: all their categories
-- are in `categories`, which apply at any share.
ALTER TABLE screenings ADD COLUMN exposures jsonb NOT NULL DEFAULT '[]';
