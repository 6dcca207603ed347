"""What every other part needs: errors, options, the types of results, kernels, and the workers.

Takes: nothing.
Gives: `options/`, where each option is declared once; `results.py`; `kernels/`, which compiles and caches; and
`runtime/`, which runs tasks on threads or a cluster within the memory budget.
Imports: no other part.
"""
