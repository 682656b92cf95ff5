# The public names. `__init__.py` reads this file, and so do editors and type checkers.

from .errors import AecliError as AecliError
from .errors import UsageError as UsageError
from .settings.acquire import AcquireSettings as AcquireSettings
from .settings.cluster import ClusterSettings as ClusterSettings
from .settings.config import load_settings as load_settings
from .settings.detect_hits import DetectSettings as DetectSettings
from .settings.evaluate import EvaluateSettings as EvaluateSettings
from .settings.evaluate import PredictSettings as PredictSettings
from .settings.export import ExportSettings as ExportSettings
from .settings.extract import ExtractSettings as ExtractSettings
from .settings.filter import FilterSettings as FilterSettings
from .settings.label import LabelSettings as LabelSettings
from .settings.plot import PlotSettings as PlotSettings
from .settings.select import SelectSettings as SelectSettings
from .settings.simulate import SimulateSettings as SimulateSettings
from .settings.study import InitSettings as InitSettings
from .settings.study import StudySettings as StudySettings
from .settings.train_cnn import CnnSettings as CnnSettings
from .settings.train_mlp import MlpSettings as MlpSettings
from .settings.train_svm import SvmSettings as SvmSettings
from .steps.acquire import acquire as acquire
from .steps.cluster import cluster as cluster
from .steps.detect_hits import detect_hits as detect_hits
from .steps.evaluate import evaluate as evaluate
from .steps.export import export as export
from .steps.export import read_table as read_table
from .steps.extract import extract as extract
from .steps.filter import filter as filter
from .steps.info import info as info
from .steps.init import init as init
from .steps.label import label as label
from .steps.plan import plan as plan
from .steps.plot import figure as figure
from .steps.plot import plot as plot
from .steps.predict import predict as predict
from .steps.record import record as record
from .steps.report import write_report as write_report
from .steps.select import select as select
from .steps.simulate import simulate as simulate
from .steps.train import train_cnn as train_cnn
from .steps.train import train_mlp as train_mlp
from .steps.train import train_svm as train_svm
from .store.hits import HitsFile as HitsFile
from .store.recording import RecordingFile as RecordingFile

__version__: str
