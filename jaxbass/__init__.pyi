# The public names. To add one, add its line here: type checkers and `__init__.py` both read this file.
from .basics.errors import InputError as InputError
from .calibration.emulator import Emulator as Emulator
from .calibration.posterior import Posterior as Posterior
from .calibration.questions.batches import Answers as Answers
from .calibration.questions.blends import Blend as Blend
from .calibration.questions.ratios import Ratio as Ratio
from .calibration.training import train as train
from .evaluation.cross_validation import evaluate as evaluate
from .evaluation.result import Evaluation as Evaluation
from .evaluation.slurm import Slurm as Slurm
from .io.reading import read_table as read_table
from .loading import load as load
from .regression.fitting import fit as fit
from .regression.scikit_learn import BASSRegressor as BASSRegressor
from .regression.surface import Surface as Surface
from .report.results import write_report as write_report
from .runtime import enable_compilation_cache as enable_compilation_cache
from .simulation.table import simulate as simulate
from .study.assemble import read_study as read_study
from .study.study import Study as Study

__version__: str
