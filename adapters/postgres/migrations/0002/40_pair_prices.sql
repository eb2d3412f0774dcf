-- The range of prices quoted for a pair in each second, in base units of `counter` for one of `base`.
CREATE TABLE pair_prices (
    base text NOT NULL,
    counter text NOT NULL,
    quoted_at timestamptz NOT NULL,
    lowest float NOT NULL,
    highest float NOT NULL,
    PRIMARY KEY (base, counter, quoted_at),
    CHECK (0 < lowest AND lowest <= highest)
);
