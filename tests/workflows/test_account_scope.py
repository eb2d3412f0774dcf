from fnmatch import fnmatchcase

from hypothesis import given
from hypothesis import strategies as st

from adapters.postgres.database import Database
from workflows.account_scope import AccountScope

_TOKENS = ["*", "?", "a", "b", ".", "-", "(", "\\", "$", "|", "я", "[ab]", "[!a]", "[a-c]", "[.^]"]
patterns = st.lists(st.sampled_from(_TOKENS), min_size=1, max_size=3).map("".join)
accounts = st.text("abc.-(\\$|я^", min_size=1, max_size=3)


@given(st.lists(patterns, min_size=1, max_size=2), accounts)
def test_a_scope_matches_as_a_shell_does(pattern_list, account):
    expected = any(fnmatchcase(account, pattern) for pattern in pattern_list)
    assert (account in AccountScope(pattern_list)) == expected


def test_postgres_reads_the_scope_as_python_does(postgres):
    database = Database(postgres.create_database("account_scope"))

    @given(patterns, accounts | st.sampled_from(["", "treasury"]))
    def check_agreement(pattern, account):
        scope = AccountScope([pattern])
        matches = database.fetch_value("SELECT %(a)s ~ %(regex)s", a=account, regex=scope.regex)
        assert matches == (account in scope)

    check_agreement()
    database.close()


def test_no_wildcard_reaches_the_treasury_or_the_system_books():
    scope = AccountScope(["*", "treasur?"])
    assert [name for name in ("", "treasury", "treasury2") if name in scope] == ["treasury2"]
    assert "treasury" in AccountScope(["treasury"])
