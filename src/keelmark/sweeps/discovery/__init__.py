"""Find what there is to judge. Discovery lists folders and reads config files, but no item's own files.

`survey_machine` goes to the places that each agent names. `survey_folders` searches named folders, and
knows those same places when it meets them, so both spell an item alike and their sweeps can be compared.
"""

from keelmark.sweeps.discovery.machine import survey_machine
from keelmark.sweeps.discovery.search import survey_folders
from keelmark.sweeps.discovery.survey import Candidate, Survey

__all__ = ["Candidate", "Survey", "survey_folders", "survey_machine"]
