"""Operations, plans and runs."""
