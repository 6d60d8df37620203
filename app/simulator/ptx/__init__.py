"""From PTX text to ordered blocks of statements. Nothing here knows what an instruction does."""
