/* What model/check runs: each story as the code has it, and then each broken rule, in the story named beside
 * it, where the verifier must find a block handed out early or a wait with no event. */

#define STORY_OWN_FREE 1     /* a thread frees and reuses its block while another tries to take it */
#define STORY_FOREIGN_FREE 2 /* a second thread frees it; the owner and a third race to get it */
#define STORY_HANDED_ON 3    /* a second thread takes it behind a wait, and a third takes it from there */
#define STORY_THREAD_EXIT 4  /* the owner exits while a second thread frees it */
#define STORY_LATE_FREE 5    /* the owner frees it after its exit hook, on its old stream or a new one */
#define STORY_LANE_REUSE 6   /* the lane that frees it is retired and opened again */

#define SKIP_WAIT 1                    /* STORY_OWN_FREE */
#define NUMBER_AFTER_RECORD 2          /* STORY_OWN_FREE */
#define PUBLISH_BEFORE_RECORD 3        /* STORY_OWN_FREE */
#define IGNORE_FAILED_RECORD 4         /* STORY_OWN_FREE */
#define NUMBER_READ_AFTER_QUERY 5      /* STORY_OWN_FREE */
#define STEAL_DROPS_STAMPS 6           /* STORY_OWN_FREE */
#define NO_OWNER_STAMP 7               /* STORY_FOREIGN_FREE */
#define NO_FREER_STAMP 8               /* STORY_FOREIGN_FREE */
#define PARCEL_BEFORE_STAMPS 9         /* STORY_FOREIGN_FREE */
#define NO_STAMP_AFTER_WAIT 10         /* STORY_HANDED_ON */
#define CLOSE_WITHOUT_RECORD 11        /* STORY_THREAD_EXIT */
#define CLOSE_IN_KEY_DESTRUCTOR 12     /* STORY_THREAD_EXIT */
#define LATE_CALL_DOES_NOT_WAIT 13     /* STORY_LATE_FREE */
#define LATE_CALL_SKIPS_FENCE 14       /* STORY_LATE_FREE */
#define NO_REOPEN 15                   /* STORY_LANE_REUSE */
#define RETIRE_IGNORES_STAMPS 16       /* STORY_LANE_REUSE */
#define NO_RECORDING_LOCK 17           /* STORY_OWN_FREE */
