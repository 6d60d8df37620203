"""The passes between the legal form and PTX. After them each value is one register."""
