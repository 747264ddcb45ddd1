/* What model/check runs: each story as the code has it, and then each broken rule, in the story named beside
 * it. There the verifier must find a block that is handed out early, freed twice or lost, a wait with no
 * event, or an address that is unmapped under a kernel. */

#define STORY_OWN_FREE 1     /* a thread frees and reuses its block while another tries to take it */
#define STORY_FOREIGN_FREE 2 /* a second thread frees it; the owner and a third race to get it */
#define STORY_HANDED_ON 3    /* a second thread takes it behind a wait, and a third takes it from there */
#define STORY_THREAD_EXIT 4  /* the owner exits while a second thread frees it */
#define STORY_LATE_FREE 5    /* the owner frees it after its exit hook, on its old stream or a new one */
#define STORY_LANE_REUSE 6   /* the lane that frees it is retired and opened again */
#define STORY_DOUBLE_FREE 7  /* the owner and a second thread both free it */
#define STORY_NEVER_USED 8   /* an explicit stream reuses it, and another frees it with no work on it */
#define STORY_PAGE_MOVE 9    /* its page is moved for one thread while another trims the pool */

#define SKIP_WAIT 1                  /* STORY_OWN_FREE */
#define NUMBER_AFTER_RECORD 2        /* STORY_OWN_FREE */
#define PUBLISH_BEFORE_RECORD 3      /* STORY_OWN_FREE */
#define IGNORE_FAILED_RECORD 4       /* STORY_OWN_FREE */
#define NUMBER_READ_AFTER_QUERY 5    /* STORY_OWN_FREE */
#define NO_RECORDING_LOCK 6          /* STORY_OWN_FREE */
#define GIFT_DROPS_STAMP 7           /* STORY_OWN_FREE */
#define TAKE_BEFORE_RECORD 8         /* STORY_OWN_FREE */
#define NO_OWNER_STAMP 9             /* STORY_FOREIGN_FREE */
#define NO_FREER_STAMP 10            /* STORY_FOREIGN_FREE */
#define QUEUED_BEFORE_STAMPS 11      /* STORY_FOREIGN_FREE */
#define SEND_DROPS_STAMP 12          /* STORY_FOREIGN_FREE */
#define COLLECT_IGNORES_STAMP 13     /* STORY_FOREIGN_FREE */
#define NO_STAMP_AFTER_WAIT 14       /* STORY_HANDED_ON */
#define CLOSE_WITHOUT_RECORD 15      /* STORY_THREAD_EXIT */
#define CLOSE_IN_KEY_DESTRUCTOR 16   /* STORY_THREAD_EXIT */
#define LATE_CALL_DOES_NOT_WAIT 17   /* STORY_LATE_FREE */
#define LATE_CALL_SKIPS_FENCE 18     /* STORY_LATE_FREE */
#define NO_REOPEN 19                 /* STORY_LANE_REUSE */
#define RETIRE_IGNORES_STAMPS 20     /* STORY_LANE_REUSE */
#define RETIRE_IGNORES_PINS 21       /* STORY_LANE_REUSE */
#define RETIRE_IGNORES_QUEUE 22      /* STORY_LANE_REUSE */
#define OWNER_IGNORES_SHARING 23     /* STORY_DOUBLE_FREE */
#define SHARED_WITHOUT_LOCK 24       /* STORY_DOUBLE_FREE */
#define CLAIM_IGNORES_ADDRESS 25     /* STORY_DOUBLE_FREE */
#define FREE_FORGETS_OLD_STAMP 26    /* STORY_NEVER_USED */
#define MOVE_BEFORE_CLAIM 27         /* STORY_PAGE_MOVE */
#define MOVE_DROPS_STAMPS 28         /* STORY_PAGE_MOVE */
#define UNMAP_OLD_ADDRESS_AT_ONCE 29 /* STORY_PAGE_MOVE */
#define RELEASE_BUSY_PAGE 30         /* STORY_PAGE_MOVE */
