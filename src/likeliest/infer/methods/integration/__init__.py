"""Estimates where continuous variables are left: by quadrature, or by sequential Monte Carlo."""
