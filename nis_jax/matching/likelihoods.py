"""How likely someone who wants an item is to type it in each way. The factors multiply.

Of real listeners' searches, 73% are the start of the title or of the artist's name, which is 1
here. 9% have a typo, 4.5% are later words, 4% the creator and the title, 3.5% the creator alone,
1% have other spacing, 0.2% are initials, and 4.6% are partly or not at all in the name. Where a
kind can be typed in many ways, as a typo can, each way gets a part of its share.
"""

# Where the typing begins.
AFTER_THE = 0.7
LATER_WORD = 0.04
INSIDE_WORD = 0.03

# Where it ends.
WHOLE_NAME = 6.0
MAIN_PART = 4.0
"""All but an ending such as "(feat. Sia)" or "- Live"."""
WHOLE_WORD = 1.25
WHOLE_CREATOR = 2.0

# Which name it is.
ALIAS = 0.7
CREATOR = 0.04
OTHER_COLUMN = 0.01
PROSE = 0.0002
PROSE_IN_ORDER = 0.002

# How it is written.
VERBATIM = 4.0
"""With the accents or punctuation that the name has."""
OTHER_SPELLING = 0.6
FIRST_KEYS_AS_ABBREVIATION = 0.05
"""Far more often, "st" begins a word than stands for "saint" in full."""
OTHER_SCRIPT = 0.5
OTHER_SPACING = 0.05
OTHER_SPACING_OF_WHOLE = 0.4
INITIALS = 0.02
SOUND = 0.0005
SOUND_WITH_EDIT = 0.1
"""Times the likelihood of the same typo in its letters."""
OTHER_KEYBOARD = 0.01
DROPPED_OR_SWAPPED_LETTER = 0.006
WRONG_OR_EXTRA_LETTER = 0.002
TWO_TYPOS = 0.00005

# Words that are not one stretch of one name.
CREATOR_AND_TITLE = 0.1
ANY_ORDER = 0.1
NO_FIRST_WORD = 0.3
WORD_OUT_OF_PLACE = 0.5
WORD_OF_OTHER_NAME = 0.9
WORD_IN_OTHER_COLUMN = 0.2
UNFINISHED_WORD = 0.3
WORD_WITH_TYPO = 0.02
EXTRA_WORD = 0.00005
FILLER_WORD = 0.1
"""Such as "by" or "podcast", which people add to any name."""
START_OF_FILLER = 0.005
